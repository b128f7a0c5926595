#!/usr/bin/env bash
# Runs every probe in dist/, and prints a summary: on the GPU, or on the simulator where there is no NVIDIA driver.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

# A driver that is there but broken must be reported, not replaced.
simulator=()
survey=$(dist/wedge_ab --fail-fast)
if [[ $survey =~ reason=(no-library|stub) && ! -e /proc/driver/nvidia && ! -e /usr/lib/wsl/lib/libcuda.so.1 ]]; then
    simulator=(--libcuda dist/sim/libcuda.so.1)
    source scripts/probes.sh
    for probe in "${probes[@]}"; do
        [[ $probe == runtime_start ]] || simulator+=("$probe")
    done
elif [[ $survey == *"VERDICT no-driver"* ]]; then
    echo "$survey"
    exit 125
fi

dist/cuprobe run --fail-fast "${simulator[@]}" |
    awk '{ print; fflush() }
        /^[a-z0-9_]+ +FAIL / { failed = failed " " $1 }
        END { if (failed) print "FAILED:" failed }'
status=$?
((${#simulator[@]} == 0)) || printf '%s\n' "Left out: runtime_start, since the CUDA runtime cannot start on the simulator" \
    "SIMULATED: no GPU was tested"
exit $status
