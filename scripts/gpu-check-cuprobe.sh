#!/usr/bin/env bash
# Checks cuprobe on a machine with a GPU. Run it from the repository root, with dist/ built.
#
#   scripts/gpu-check-cuprobe.sh [DRIVERS FIRST_BAD]
#
# DRIVERS holds <version>/libcuda.so.1 for several versions. With it, the script also bisects the
# loading of PTX with only the library swapped, and expects FIRST_BAD as the answer.
set -euo pipefail

if [[ $# != 0 && $# != 2 ]]; then
    echo "usage: $0 [DRIVERS FIRST_BAD]" >&2
    exit 2
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
failures=0

wrong() {
    echo "WRONG: $*"
    failures=$((failures + 1))
}

# check EXIT LAST_LINE ARGUMENTS...: LAST_LINE is how cuprobe's last line must start.
check() {
    local expected=$1 last_line=$2 code=0 start
    shift 2
    echo "== cuprobe $*"
    start=$(date +%s%N)
    dist/cuprobe "$@" >"$work/output" || code=$?
    cat "$work/output"
    echo "-- exit $code after $((($(date +%s%N) - start) / 1000000)) ms"
    [[ $code == "$expected" ]] || wrong "expected exit $expected"
    [[ $(tail -n 1 "$work/output") == "$last_line"* ]] || wrong "expected a last line of: $last_line"
}

has() { grep -q -- "$2" "$work/$1" || wrong "$1 lacks: $2"; }
lacks() { ! grep -q -- "$2" "$work/$1" || wrong "$1 has: $2"; }

check 0 'STATUS OK' doctor
has output '^context  *OK'
lacks output Simulated
CUDA_VISIBLE_DEVICES='' check 125 'STATUS FAIL' doctor
has output '^PROBLEM CUDA_VISIBLE_DEVICES'

check 0 'STATUS OK' run --label healthy --json "$work/healthy.json" --junit "$work/healthy.xml"
lacks output 'Not beside cuprobe'
has healthy.json '"exit": 0'
has healthy.json '"version": "[0-9]\{3\}\.'
has healthy.xml 'failures="0" errors="0"'

check 0 'STATUS OK' run wedge_ab --device all --repeat 2 --label again --json "$work/again.json"
has output '0 failures in 2'
CUDA_VISIBLE_DEVICES='' check 125 'STATUS FAIL' run wedge_ab --label hidden --json "$work/hidden.json"

check 0 'COMPARE regressed=0 different=0 fixed=0' compare "$work/healthy.json" "$work/again.json"
check 1 'COMPARE regressed=1 ' compare "$work/again.json" "$work/hidden.json"
has output CUDA_VISIBLE_DEVICES

if [[ $# == 2 ]]; then
    for library in "$1"/*/libcuda.so.1; do
        basename "$(dirname "$library")"
    done | sort -V >"$work/versions"
    # The failure always shows, so the good end needs fewer runs than by default.
    check 0 "BISECT first-bad=$2 " bisect --versions "$work/versions" --state "$work/state" --end-runs 14 \
        -- wedge_ab --image ptx --libcuda "$1/{}/libcuda.so.1"
fi

echo "cuprobe check: $failures wrong"
[[ $failures == 0 ]]
