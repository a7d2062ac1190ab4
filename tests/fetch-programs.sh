#!/usr/bin/env bash
# Fetches the programs that the tests start, from Debian and conda-forge. No service is left running or enabled.
# With --long, those of the long form too.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PATH:/usr/sbin"

missing=()
for pair in mosquitto:mosquitto ngspice:ngspice prometheus:prometheus promtool:prometheus chromium:chromium \
    prometheus-alertmanager:prometheus-alertmanager systemd-analyze:systemd openssl:openssl git:git \
    influxd:influxdb curl:curl nats-server:nats-server mosquitto_pub:mosquitto-clients; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done

if ((${#missing[@]})); then
    if ! command -v apt-get >/dev/null; then
        echo "The tests need these programs: ${missing[*]}" >&2
        exit 1
    fi
    as_root() { if ((EUID)); then sudo "$@"; else "$@"; fi; }
    policy=/usr/sbin/policy-rc.d # Debian asks it before starting a service
    if [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin $policy
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
    for service in mosquitto nats-server prometheus influxdb prometheus-alertmanager; do
        if [[ " ${missing[*]} " == *" $service "* ]]; then
            as_root systemctl disable --quiet $service
            [ ! -d /run/systemd/system ] || as_root systemctl stop $service
        fi
    done
fi

from_conda() { # NAME VERSION PACKAGE
    [ ! -d ".tools/$1-$2/conda-meta" ] || return 0
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "The tests on $1 $2 cannot run without micromamba or conda." >&2
        return 0
    fi
    "$conda" create --quiet --yes --prefix "$PWD/.tools/$1-$2" --override-channels -c conda-forge "$3=$2"
}

# Debian 12's Mosquitto overshoots its window, which flatters a client, so the fault tests run a later one too.
from_conda mosquitto 2.0.20 mosquitto
[ "${1:-}" != --long ] || from_conda rabbitmq 4.2 rabbitmq-server
