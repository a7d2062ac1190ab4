#!/usr/bin/env bash
# Installs this checkout as a service on Debian 12 or later, with a local Mosquitto.
# Run it again to upgrade: settings, the broker's included, and state are kept.
set -euo pipefail
umask 022
PATH=/usr/sbin:/usr/bin:/sbin:/bin # Debian's Python: the service cannot see one in a home folder

usage="usage: sudo deploy/install.sh [--no-broker] [--no-start] [--shard NAME HTTP_PORT]"
fail() { echo "install.sh: $*" >&2 && exit 2; }

broker=yes start=yes shard="" port=""
while (($#)); do
    case $1 in
    --no-broker) broker="" && shift ;;
    --no-start) start="" && shift ;; # as before a restore, which needs an empty state folder
    --shard)
        shard=${2-} port=${3-}
        [[ $shard =~ ^[a-z0-9][a-z0-9_-]{0,63}$ && $shard != streamfesn ]] ||
            fail "a shard's name is lower-case letters, digits, _ and -, and is not streamfesn"
        [[ $port =~ ^[1-9][0-9]{3,4}$ && $port -ge 1024 && $port -le 65535 ]] ||
            fail "a shard needs an HTTP port of its own, from 1024 to 65535"
        shift 3
        ;;
    -h | --help) echo "$usage" && exit ;;
    *) fail "$usage" ;;
    esac
done
((EUID == 0)) || fail "run it as root; $usage"

checkout=$(realpath "$(dirname "$0")/..")
config=/etc/streamfesn/${shard:-streamfesn}.toml
state=/var/lib/streamfesn${shard:+-$shard}
unit=streamfesn${shard:+@$shard}.service
broker_settings=/etc/mosquitto/conf.d/streamfesn.conf
broker_changed=""

install_packages() {
    local missing=() package
    for package in python3-venv ${broker:+mosquitto}; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
    fi
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "Python 3.11 or later is needed"
}

install_program() {
    echo "Installing $checkout into /opt/streamfesn"
    # pip stops working when Debian moves to a later Python.
    /opt/streamfesn/bin/pip --version &>/dev/null || python3 -m venv --clear /opt/streamfesn
    /opt/streamfesn/bin/pip install --quiet "${checkout}[xlsx]"
    install -m 755 "$checkout/deploy/streamfesn.sh" /usr/local/bin/streamfesn
    install -m 644 "$checkout"/systemd/*.service /etc/systemd/system/
}

install_settings() {
    id streamfesn &>/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin streamfesn
    install -d -o streamfesn -g streamfesn -m 700 "$state"
    mkdir -p /etc/streamfesn
    if [[ ! -e $config ]]; then
        install -m 644 "$checkout/deploy/streamfesn.toml" "$config"
        [[ -z $shard ]] || sed -i \
            -e "s|^state_dir = .*|state_dir = \"$state\"|" \
            -e "s|^#http = .*|http = \"127.0.0.1:$port\"|" \
            -e "s|^#prefix = .*|prefix = \"streamfesn-$shard\"|" \
            -e "s|check-config &&|check-config $config \&\&|; s|restart streamfesn|&@$shard|" "$config"
    fi
    if [[ $broker && ! -e $broker_settings ]]; then
        install -m 644 "$checkout/deploy/mosquitto/streamfesn.conf" $broker_settings
        broker_changed=yes
    fi
}

start_services() {
    systemctl enable --quiet "$unit" ${broker:+mosquitto.service}
    if [[ ! -d /run/systemd/system ]]; then
        echo "systemd is not running; $unit will start at the next boot."
        return
    fi
    systemctl daemon-reload
    [[ -z $broker_changed ]] || systemctl restart mosquitto.service
    [[ -z $broker ]] || systemctl start mosquitto.service
    echo "The first start after an install compiles, for up to a minute"
    systemctl try-restart streamfesn.service 'streamfesn@*.service' # all that run the replaced code
    [[ -z $start ]] || systemctl start "$unit"
}

install_packages
install_program
install_settings
start_services
echo "Settings: $config (set timezone there). Health: sudo streamfesn status${shard:+ --config $config}"
