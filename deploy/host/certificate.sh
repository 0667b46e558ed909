#!/bin/sh
# Makes a self-signed certificate for the host at ADDRESS: tls/farm.crt, and its key.
set -eu

address=${1:?usage: deploy/host/certificate.sh ADDRESS}

if [ -e tls/farm.key ]; then
    echo "tls/farm.key exists, and the farm's machines may trust it. Remove tls/ to start again." >&2
    exit 2
fi

mkdir -p tls
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 \
    -subj /CN=gapfarm -addext "subjectAltName=IP:$address" -keyout tls/farm.key -out tls/farm.crt
chmod 755 tls
chmod 644 tls/farm.crt
chmod 600 tls/farm.key
