#!/usr/bin/env bash
# Builds Debian's packages of the library and the two programs: package.sh FOLDER.
set -euo pipefail
out=$(realpath -m "${1:?usage: package.sh FOLDER}")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/isojit
mkdir -p "$stage" "$out"
cp -rL release/debian "$stage"
cp -r --parents README.md CHANGELOG.md CONTRIBUTING.md SECURITY.md docs examples ffi/examples "$stage"

DESTDIR=$stage/debian/tmp ISOJIT_LIBDIR=lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH) ffi/install.sh /usr
cargo build --release --locked -p isojit-cli
program=${CARGO_TARGET_DIR:-target}/release/isojit
install -t "$stage/debian/tmp/usr/bin" "$program"
"$program" --write-manuals "$stage/debian/tmp/usr/share"

release/changelog.sh "$stage/debian/control" >"$stage/debian/changelog"
cd "$stage"
dpkg-buildpackage --build=binary --no-sign --no-pre-clean
cp "$scratch"/*.deb "$out"
