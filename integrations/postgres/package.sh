#!/usr/bin/env bash
# Builds Debian's package for one version of PostgreSQL: package.sh VERSION [FOLDER]. It goes into
# that folder, by default the current one. ISOJIT_BUILD is as in the Makefile.
set -euo pipefail
version=${1:?usage: package.sh VERSION [FOLDER]}
out=$(realpath -m "${2:-.}")
root=$(realpath "$(dirname "$0")/../..")
if [[ -z ${ISOJIT_BUILD:-} ]]; then
    cargo build --release --locked --manifest-path "$root/Cargo.toml" -p isojit-ffi
    ISOJIT_BUILD=${CARGO_TARGET_DIR:-$root/target}/release
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
stage=$scratch/isojit-postgres
mkdir -p "$stage/built"
cp "$ISOJIT_BUILD/libisojit.a" "$stage/built"
cd "$root"
cp -r --parents integrations/llvm/src integrations/postgres/{src,Makefile,*.sql,*.control} ffi/include "$stage"
cp -r integrations/postgres/debian docs/postgres.md "$stage"

cd "$stage"
cat >Makefile <<'END'
own := $(dir $(lastword $(MAKEFILE_LIST)))integrations/postgres
all install clean:
	$(MAKE) -f $(own)/Makefile $@
END
"$root/release/changelog.sh" debian/control.in >debian/changelog
echo "$version" >debian/pgversions
export PG_SUPPORTED_VERSIONS=$version
pg_buildext updatecontrol
dpkg-buildpackage --build=binary --no-sign --no-pre-clean --jobs-force="$(nproc)"
mkdir -p "$out"
cp "$scratch/postgresql-$version-isojit_"*.deb "$out"
