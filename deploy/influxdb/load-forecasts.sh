#!/usr/bin/env bash
# Copies a stream's forecasts and newest readings into InfluxDB or VictoriaMetrics. Run it every hour, or every day.
#   load-forecasts.sh [WRITE_URL [DAEMON_URL [STREAM]]]
set -euo pipefail
export write=${1:-http://127.0.0.1:8086/write?db=streamfesn}
daemon=${2:-http://127.0.0.1:9472}

# Through a file, since the daemon drops a slow reader; and in parts, since InfluxDB takes 25 MB a request.
lines=$(mktemp)
trap 'rm -f "$lines"' EXIT
curl -sS --fail -G "$daemon/api/forecasts" -d format=influx -d actuals=25 --data-urlencode "stream=${3:-traffic}" -o "$lines"
split --line-bytes 5M --filter 'curl -sS --fail-with-body --data-binary @- "$write"' "$lines"
