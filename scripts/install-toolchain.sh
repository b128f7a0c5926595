#!/usr/bin/env bash
# Installs the pinned toolchain into .toolchain/. Needs no root and writes nowhere else.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf .toolchain
if python3 -m pip --version >/dev/null 2>&1; then
    pip=(python3 -m pip)
elif python3 -m venv .toolchain/pip; then
    pip=(.toolchain/pip/bin/pip)
else
    echo "python3 has neither pip nor venv: install one (Debian and Ubuntu: python3-pip)" >&2
    exit 1
fi
"${pip[@]}" install --quiet --no-cache-dir --no-deps --no-compile --only-binary=:all: \
    --target .toolchain --requirement scripts/toolchain-pins.txt
touch .toolchain/installed
