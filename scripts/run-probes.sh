#!/usr/bin/env bash
# Runs every probe in dist/: on the GPU, or on the simulator where there is no NVIDIA driver.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
source scripts/probes.sh

# A driver that is there but broken must be reported, not replaced.
simulator=()
if [[ $(dist/wedge_ab --fail-fast) =~ reason=(no-library|stub) && ! -e /proc/driver/nvidia && ! -e /usr/lib/wsl/lib/libcuda.so.1 ]]; then
    simulator=(--libcuda dist/sim/libcuda.so.1)
fi

failed=()
for probe in "${probes[@]}"; do
    output=$("dist/$probe" --fail-fast "${simulator[@]}" | tee /dev/fd/3)
    [[ $output == *"STATUS OK" || $output == *"STATUS SKIP" ]] || failed+=("$probe")
    echo
done 3>&1

((${#failed[@]} == 0)) || echo "FAILED: ${failed[*]}"
((${#simulator[@]} == 0)) || echo "SIMULATED: no GPU was tested"
((${#failed[@]} == 0))
