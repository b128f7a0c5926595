#!/usr/bin/env bash
# Runs every probe in dist/: on the GPU, or on the simulator where there is no NVIDIA driver.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
source scripts/probes.sh

# A driver that is there but broken must be reported, not replaced.
simulator=()
survey=$(dist/wedge_ab --fail-fast)
if [[ $survey =~ reason=(no-library|stub) && ! -e /proc/driver/nvidia && ! -e /usr/lib/wsl/lib/libcuda.so.1 ]]; then
    simulator=(--libcuda dist/sim/libcuda.so.1)
elif [[ $survey == *"VERDICT no-driver"* ]]; then
    echo "$survey"
    exit 125
fi

failed=()
for probe in "${probes[@]}"; do
    "dist/$probe" --fail-fast "${simulator[@]}"
    # With a driver that starts, 125 means only that the device has none of what this probe checks.
    [[ $? =~ ^(0|125)$ ]] || failed+=("$probe")
    echo
done

((${#failed[@]} == 0)) || echo "FAILED: ${failed[*]}"
((${#simulator[@]} == 0)) || echo "SIMULATED: no GPU was tested"
((${#failed[@]} == 0))
