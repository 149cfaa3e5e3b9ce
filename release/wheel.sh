#!/usr/bin/env bash
# Builds the wheel that a release ships: wheel.sh FOLDER NOTICES.
set -euo pipefail
out=$(realpath "${1:?usage: wheel.sh FOLDER NOTICES}")
notices=$(realpath "$2")
cd "$(dirname "$0")/.."
source .ci/common
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python_tools maturin ziglang wheel
export PATH=$PWD/target/venv/bin:$PATH

# Zig links against an older glibc than this machine's, and maturin checks the result. The unwinder must
# still be GCC's: glibc ends Python's threads at the exit with that one, and Zig's own would then crash.
# Asked to strip debug information, Zig also drops the symbols that a backtrace needs, so `strip` does it.
CARGO_PROFILE_RELEASE_STRIP=none maturin build --manifest-path integrations/python/Cargo.toml --out "$scratch" \
    --release --locked --zig --compatibility manylinux_2_28 --target-dir target/manylinux \
    -- -C link-arg="$(cc -print-file-name=libgcc_s.so.1)"

cd "$scratch"
wheel unpack isojit-*.whl
strip --strip-debug isojit-*/isojit/_native.*.so
cp "$notices" isojit-*/*.dist-info/licenses
wheel pack isojit-*/ --dest-dir "$out"
