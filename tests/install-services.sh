#!/bin/sh
# What the tests need besides Python packages: mosquitto, mqtt.js, Docker's compose client, Chromium and Xvfb.
# It installs only what is missing. Programs from conda-forge go into .venv/services, where the tests look for them.
set -eu
cd "$(dirname "$0")/.."
services=$PWD/.venv/services
PATH=$PATH:/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin:$services/bin:$services/sbin

has() { command -v "$1" >/dev/null; }
refuse() { echo "$1" >&2; exit 1; }
from_conda() {
    if [ -d "$services/conda-meta" ]; then action=install; else action=create; fi
    micromamba "$action" --yes --quiet --prefix "$services" --channel conda-forge "$@"
}

if ! { has mosquitto && has mosquitto_sub && has openssl; }; then
    if has apt-get && [ "$(id -u)" = 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq mosquitto mosquitto-clients openssl
    elif has micromamba; then
        from_conda mosquitto openssl
    else
        refuse "The tests need mosquitto: sudo apt-get install mosquitto mosquitto-clients openssl, or brew install mosquitto."
    fi
fi

has node && has npm && [ "$(node -p 'parseInt(process.versions.node)')" -ge 26 ] ||
    refuse "The tests need Node.js 26 or later, with npm, for the JavaScript agent. Install it and try again."
[ -f agents/examples/node_modules/mqtt/package.json ] || (cd agents/examples && npm install --no-audit --no-fund)

if ! has docker-compose && ! docker compose version >/dev/null 2>&1; then
    if has micromamba; then
        from_conda docker-compose
    else
        echo "Without Docker's compose client or micromamba to fetch it, one test of docker/ is skipped." >&2
    fi
fi

# SUMO's system libraries, a screen for sumo-gui, and the browser for the report.
if ! { has chromium && has Xvfb && has git && /sbin/ldconfig -p | grep -q libGL.so.1; }; then
    packages="chromium xvfb git libgl1 libx11-6 libxext6 libxrender1 libatomic1 libexpat1"
    has apt-get && [ "$(id -u)" = 0 ] || refuse "The tests need more: sudo apt-get install $packages"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $packages
fi
