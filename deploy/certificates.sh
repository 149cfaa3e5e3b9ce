#!/usr/bin/env bash
# Makes a folder for --tls: deploy/certificates.sh AUTHORITY FOLDER [NAME]...
#
# AUTHORITY is a folder for the key that signs, and is made if it is missing. Keep it off hosts and workers.
# A NAME, such as DNS:jit.example.org or IP:10.0.0.1, is one by which a proxy or a worker is dialled.
# With no NAME the certificate is a host's, which cannot pose as either.
set -euo pipefail
(($# >= 2)) || { echo "usage: $0 AUTHORITY FOLDER [DNS:NAME|IP:ADDRESS]..." >&2; exit 2; }
authority=$1 folder=$2
shift 2
umask 077
mkdir -p -- "$authority" "$folder"

new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@"; }

[[ -e $authority/ca.key ]] ||
    new -days 3650 -subj "/CN=isojit authority" -keyout "$authority/ca.key" -out "$authority/ca.crt"
uses=(-addext extendedKeyUsage=clientAuth)
if (($#)); then
    uses=(-addext "extendedKeyUsage=serverAuth,clientAuth" -addext "subjectAltName=$(IFS=,; echo "$*")")
fi
new -days 365 -subj /CN=isojit -CA "$authority/ca.crt" -CAkey "$authority/ca.key" \
    -addext basicConstraints=critical,CA:FALSE "${uses[@]}" -keyout "$folder/tls.key" -out "$folder/tls.crt"
cp -- "$authority/ca.crt" "$folder/ca.crt"
