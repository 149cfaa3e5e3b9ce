#!/usr/bin/env bash
# Prints the changelog from which Debian's tools take a package's version: changelog.sh CONTROL_FILE.
set -euo pipefail
control=${1:?usage: changelog.sh CONTROL_FILE}
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$(dirname "$0")/../Cargo.toml")
cat <<END
$(sed -n 's/^Source: //p' "$control") ($version) unstable; urgency=medium

  * See CHANGELOG.md in the sources.

 -- $(sed -n 's/^Maintainer: //p' "$control")  $(date -R)
END
