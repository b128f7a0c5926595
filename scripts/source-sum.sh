#!/usr/bin/env bash
# Prints one checksum of all that dist/ is built from, so that the tests can refuse a stale one.
set -euo pipefail
export LC_ALL=C
cd "$(dirname "$0")/.."

find Cargo.toml Cargo.lock crates kernels \( -name tests -o -name black-box -o -name '.*' \) -prune -o -type f -print0 |
    sort -z | xargs -0 sha256sum | sha256sum
