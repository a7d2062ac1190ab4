#!/bin/sh
# Installed as /usr/local/bin/streamfesn. sudo drops variables, so this points operators' commands at the
# service's settings. --config names another daemon's.
case "${1-}" in
backup | check-config | forget | freeze | publish | quarantine | reset | restore | status | top)
    export STREAMFESN_CONFIG="${STREAMFESN_CONFIG:-/etc/streamfesn/streamfesn.toml}"
    ;;
esac
exec /opt/streamfesn/bin/streamfesn "$@"
