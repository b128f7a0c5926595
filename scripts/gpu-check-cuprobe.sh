#!/usr/bin/env bash
# Checks cuprobe on a machine with a GPU. Run it from the repository root, with dist/ built.
set -euo pipefail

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
has output '^memory  *OK'
lacks output Simulated
CUDA_VISIBLE_DEVICES='' check 125 'STATUS FAIL' doctor
has output '^PROBLEM CUDA_VISIBLE_DEVICES'

check 0 'STATUS OK' run --label healthy --json "$work/healthy.json" --junit "$work/healthy.xml"
lacks output 'Not beside cuprobe'
has output '^ROUTES direct runtime'
has healthy.json '"exit": 0'
has healthy.json '"version": "[0-9]\{3\}\.'
has healthy.xml 'failures="0" errors="0"'

for route in runtime direct; do
    check 0 'STATUS OK' run --route "$route"
    has output "^ROUTES $route\$"
done

check 0 'STATUS OK' run wedge_ab --device all --repeat 2 --label again --json "$work/again.json"
has output '0 failures in 2'
CUDA_VISIBLE_DEVICES='' check 125 'STATUS FAIL' run wedge_ab --label hidden --json "$work/hidden.json"

check 0 'COMPARE regressed=0 different=0 fixed=0' compare "$work/healthy.json" "$work/again.json"
check 1 'COMPARE regressed=1 ' compare "$work/again.json" "$work/hidden.json"
has output CUDA_VISIBLE_DEVICES

# A layer with a known bug: the fault driver over the real library.
libcuda=$(dist/wedge_ab | sed -n 's/^DRIVER .* path=//p')
export CUPROBE_FAULT_LIBCUDA=$libcuda
layer=(run device_memory 'stream_order/*sync' victory_atomics --libcuda dist/fault/libcuda.so.1)
known='error code=801 call=cuMemsetD8'
CUPROBE_FAULT=$known check 1 'STATUS FAIL' "${layer[@]}" --write-expect "$work/known" --json "$work/known.json"
CUPROBE_FAULT=$known check 0 'STATUS OK' "${layer[@]}" --expect "$work/known"
CUPROBE_FAULT=$known,cuMemcpyDtoD check 1 'STATUS FAIL' "${layer[@]}" --expect "$work/known" --json "$work/worse.json"
has output 'device_memory/device_copy: new failure'
check 1 'COMPARE regressed=' compare "$work/known.json" "$work/worse.json"
has output 'device_memory/device_copy: OK -> FAIL'

CUPROBE_FAULT='drop-launch from=2' check 1 'STATUS FAIL' run launch_abi wedge_ab wedge_recover --libcuda dist/fault/libcuda.so.1
[[ $(grep -c 'replay:' "$work/output") == 1 ]] || wrong "one wedge is not one finding"
CUPROBE_FAULT=hollow-entry check 1 'STATUS FAIL' run wedge_ab --libcuda dist/fault/libcuda.so.1
has output 'by the runtime route only'
CUPROBE_FAULT='hang call=cuCtxSynchronize' check 1 'STATUS FAIL' run launch_abi --timeout 2 --libcuda dist/fault/libcuda.so.1
has output '3 failed, 7 not run'
CUPROBE_FAULT='hang call=cuLaunchKernel' check 1 'STATUS FAIL' run --timeout 2 -- wedge_ab --no-fork --libcuda dist/fault/libcuda.so.1
has output '^wedge_ab: hang'

# Three "versions": the real library, twice, and the fault driver over it.
mkdir "$work"/{first,second,third}
ln -s "$libcuda" "$work/first/libcuda.so.1"
ln -s "$libcuda" "$work/second/libcuda.so.1"
cp dist/fault/libcuda.so.1 "$work/third/"
printf '%s\n' first second third >"$work/versions"
# The failure always shows, so the good end needs fewer runs than by default.
CUPROBE_FAULT='drop-launch from=2' check 0 'BISECT first-bad=third ' \
    bisect --versions "$work/versions" --state "$work/state" --end-runs 14 -- wedge_ab --libcuda "$work/{}/libcuda.so.1"

echo "cuprobe check: $failures wrong"
[[ $failures == 0 ]]
