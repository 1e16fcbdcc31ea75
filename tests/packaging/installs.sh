#!/usr/bin/env bash
# Install mlbench in new environments outside the checkout, as users do, and run it there. `make installs` calls it.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..") python=${1:-python3}
work=$(mktemp -d) && cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir -p conf/experiment
echo 'benchmarks: {mine: {op: relu, inputs: {x: [256, 256]}}}' > conf/experiment/mine.yaml

# try NAME REQUIREMENT BACKENDS
try() {
    "$python" -m venv "$1"
    "$1/bin/pip" install --quiet "$2"
    "$1/bin/mlbench" +experiment=conv_sweep "backend=$3" -m measure=quick
    "$1/bin/mlbench" +experiment=mine "backend=$3" measure=quick
}

"$python" -m pip wheel --quiet --no-deps --wheel-dir dist "$root"
try wheel "$(echo dist/*.whl)[tf,jax]" tf,jax
# pip 23.2, which comes with Python 3.11, refuses a file URL without a host.
try git "mlbench[jax] @ git+file://localhost$root" jax
try core "$(echo dist/*.whl)" numpy
echo "All three installs ran."
