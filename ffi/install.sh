#!/usr/bin/env bash
# Builds libisojit, and installs it with its headers, a pkg-config file and a CMake package. It also
# installs isojitd, with its systemd unit, manual pages and completions.
# Usage: ffi/install.sh PREFIX   (DESTDIR is honoured; but for the unit, the installed tree can be moved)
# ISOJIT_LIBDIR names the library's folder within the prefix, by default lib.
set -euo pipefail
prefix=${DESTDIR:-}${1:?usage: install.sh PREFIX}
libdir=${ISOJIT_LIBDIR:-lib}
here=$(cd "$(dirname "$0")" && pwd)
target=${CARGO_TARGET_DIR:-$here/../target}

cargo build --release --locked --manifest-path "$here/Cargo.toml" -p isojit-ffi -p isojit-server --target-dir "$target"
version=$(cargo pkgid --manifest-path "$here/Cargo.toml" | sed 's/.*[@#]//')

install -Dm644 -t "$prefix/include" "$here"/include/isojit.{h,hpp}
install -Dm644 -t "$prefix/include/isojit" "$here"/include/isojit/*.hpp
install -Dm644 "$target/release/libisojit.a" "$prefix/$libdir/libisojit.a"
install -Dm755 "$target/release/libisojit.so" "$prefix/$libdir/libisojit.so.$version"
ln -sf "libisojit.so.$version" "$prefix/$libdir/libisojit.so.${version%%.*}"
ln -sf "libisojit.so.$version" "$prefix/$libdir/libisojit.so"
up=$(realpath -ms --relative-to="/$libdir" /)
for file in pkgconfig/isojit.pc cmake/isojit/isojit-config.cmake cmake/isojit/isojit-config-version.cmake; do
    sed "s|@VERSION@|$version|; s|@LIBDIR@|$libdir|; s|@UP@|$up|" "$here/package/${file##*/}" |
        install -Dm644 /dev/stdin "$prefix/$libdir/$file"
done
install -Dm755 "$target/release/isojitd" "$prefix/bin/isojitd"
"$prefix/bin/isojitd" --write-manuals "$prefix/share"
unit=$(<"$here/package/isojitd@.service")
echo "${unit//@PREFIX@/"$(realpath -ms -- "$1")"}" | install -Dm644 /dev/stdin "$prefix/lib/systemd/system/isojitd@.service"
echo "installed isojit $version in $prefix"
