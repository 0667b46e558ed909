#!/bin/sh
# Starts Redis. The password goes in on standard input: an argument would show in process lists.
set -eu

: "${FARM_BROKER_PASSWORD:?run gapfarm credentials first}"

exec redis-server "$(dirname "$0")/redis.conf" "$@" - <<END
requirepass $FARM_BROKER_PASSWORD
END
