#!/usr/bin/env bash
# Run a sweep on a local Ray and hold it against a local run. `make ray` calls it in new network and process
# namespaces: Ray can reach only loopback, and its daemons end with this script.
set -euo pipefail
bin=$(realpath "$1") here=$(dirname "$(realpath "$0")")
work=$(mktemp -d) && cd "$work"
trap 'rm -rf "$work"' EXIT
ip link set lo up

export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 RAY_TMPDIR=$work HOME=$work
"$bin/python" "$here/spread.py" hydra/launcher=ray +hydra.launcher.ray.init.include_dashboard=false \
    +hydra.launcher.ray.init._node_ip_address=127.0.0.1
