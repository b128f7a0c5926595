#!/usr/bin/env bash
# The check on a real GPU. It runs from what `make gpu-kit` built, and needs no Rust and no network.
# Usage: gpu-check.sh [PART...]    where the parts, all but the last run by default, are
#   alone    each probe, copied alone to /tmp: by both routes, through the JIT, and a port with --classic
#   real     each case that is marked as needing a real GPU, which no other test runs
#   bare     each probe, by both routes, in a root that holds only glibc 2.17 and libcuda.so.1; then
#            cuprobe --via into that root, with BusyBox for its shell, also to replay a recording.
#            It needs root or user namespaces, and the static busybox that `make gpu-kit` copies if you have one
#   evidence what a hang and a crash show, and --on-failure
#   clean    50 runs of each port and 20 of each other probe, most side by side, and half by each route
#   mps      each probe, by both routes, under an MPS server of its own
#   layers   each way round a layer's limits: holds by the clock, and other names of a call
#   scripts  call_sequence's controls, and each example as a script and as C
#   search   5 million calls of call_sequence's search: half alone, and half side by side
#   runtimes 100 runs of call_sequence's table, a million calls of its search, and its C, through NVIDIA's runtimes:
#            those in LIBCUDARTS, with spaces between them, or else the loader's libcudart.so.13
#   vendor   100 runs of runtime_start, and of vendor_libraries with no skip; LIBRARIES may name their folder
#   matrix   every probe against every fault
#   jit      each probe through the JIT of OTHER_LIBCUDA, if that names the libcuda.so.1 of another driver,
#            with its own JIT libraries beside it
#   fault    the two cases that fault the GPU on purpose
set -uo pipefail
cd "$(dirname "$0")/.." || exit
source scripts/probes.sh

# The server is a daemon, so it would outlive a check that is interrupted.
stop_mps() {
    [[ -d $work/mps ]] || return 0
    CUDA_MPS_PIPE_DIRECTORY=$work/mps nvidia-cuda-mps-control <<<quit
    rm -rf "$work/mps"
}

work=$(mktemp -d /tmp/cuprobe-check.XXXXXX) || exit
trap 'stop_mps; rm -rf "$work"' EXIT
failures=0
routes=(direct runtime)

fail() {
    echo "FAILED: $*"
    failures=$((failures + 1))
}

# Runs a probe that must pass, and prints one line for it, plus its skips.
expect_ok() {
    local title=$1 start output
    shift
    start=$(date +%s%3N)
    if output=$("$@" 2>&1) && [[ $output == *"STATUS OK" ]]; then
        printf '%-48s STATUS OK %5d ms\n' "$title" $(($(date +%s%3N) - start))
        grep '^CASE .* SKIP' <<<"$output" | sed 's/^/    /'
    else
        fail "$title"$'\n'"$output"
    fi
}

# expect_lines TITLE OUTPUT PATTERN...: prints the output, in which each pattern must match a line.
expect_lines() {
    local title=$1 output=$2 pattern
    printf -- '-- %s\n%s\n' "$title" "$output"
    for pattern in "${@:3}"; do
        grep -q -- "$pattern" <<<"$output" || fail "$title: no line matches $pattern"
    done
}

part_alone() {
    for probe in "${probes[@]}"; do
        install -D "dist/$probe" "$work/$probe/$probe"
        expect_ok "$probe" "$work/$probe/$probe" --fail-fast
        expect_ok "$probe --route direct" "$work/$probe/$probe" --fail-fast --route direct
        expect_ok "$probe --image ptx" "$work/$probe/$probe" --fail-fast --image ptx
    done
    for probe in "${ports[@]}"; do
        expect_ok "$probe --classic" "$work/$probe/$probe" --fail-fast --classic
    done
    expect_ok "device_memory --size 5G" dist/device_memory --size 5G --case sweep --case past_4g
}

# The simulator skips just those cases. Here each must pass, unless the GPU lacks the feature, or the case
# would fault it.
part_real() {
    local program case result=
    for program in "${probes[@]}" fault/faulty-probes; do
        local run=(env FAULTY_PROBE=real_gpu "dist/$program")
        for case in $("${run[@]}" --libcuda dist/sim/libcuda.so.1 | sed -n 's/^CASE \(.*\) SKIP it needs a real GPU$/\1/p'); do
            result=$("${run[@]}" --case "$case" | grep '^CASE ')
            echo "$program: $result"
            [[ $result == *" OK" || $result == *" SKIP the device does not advertise "* || $result == *" with --fault-gpu" ]] ||
                fail "$program --case $case"
        done
    done
    # faulty-probes always has one.
    [[ -n $result ]] || fail "no case that needs a real GPU was found; does dist/sim/libcuda.so.1 load?"
}

part_bare() {
    scripts/make-bare-root.sh "$work" "$libcuda" || {
        fail "making the bare root"
        return
    }
    for probe in "${probes[@]}"; do
        cp "dist/$probe" "$work/root/tmp/"
        for route in "${routes[@]}"; do
            local run=("$work/in-root" "/tmp/$probe" --fail-fast --route "$route")
            if [[ $probe == vendor_libraries ]]; then
                expect_lines "$probe in a bare root, $route" "$("${run[@]}" | tail -n 4)" ' SKIP no NVML' '^STATUS SKIP'
            else
                expect_ok "$probe in a bare root, $route" "${run[@]}"
            fi
        done
        rm "$work/root/tmp/$probe"
    done
    install -D dist/busybox "$work/root/bin/sh" || {
        fail "dist/busybox is missing: install a static BusyBox, and run make gpu-kit"
        return
    }
    for tool in mktemp head chmod rm; do ln -s sh "$work/root/bin/$tool"; done
    expect_ok "cuprobe doctor --via" dist/cuprobe doctor --via "$work/in-root"
    expect_lines "cuprobe trace --via" "$(dist/cuprobe trace --via "$work/in-root" --show -- runtime_start)" \
        ' table-[0-9a-f]*\[' ' cuLaunchKernel .* kernel_name=' '^PROGRAM runtime_start exited with 0'
    # A program of the CUDA runtime's, with the private calls that it makes at its start.
    expect_ok "cuprobe record" dist/cuprobe record --save "$work/start.rec" -- runtime_start
    expect_ok "trace_replay --via" dist/cuprobe run --via "$work/in-root" -- trace_replay "$work/start.rec"
    expect_lines "cuprobe run --via" "$(dist/cuprobe run --via "$work/in-root")" \
        '^DRIVER .* path=/lib64/libcuda.so.1' "^RUN ok=$((${#probes[@]} - 1)) failed=0 skipped=1 " '^STATUS OK'
}

part_evidence() {
    local under=(env "CUPROBE_FAULT_LIBCUDA=$libcuda") faulty=(--libcuda dist/fault/libcuda.so.1 --timeout 3)
    # shellcheck disable=SC2016  # The hook's shell expands these.
    local hook=(--on-failure 'echo "HOOK $PROBE_VERDICT holds" $(readlink /proc/$PROBE_WORKER/fd/* | sort -u)')
    local hang="CUPROBE_FAULT=hang call=cuCtxSynchronize" crash="CUPROBE_FAULT=crash call=cuLaunchKernel"
    local saw_the_hang=('THREAD .* call=cuCtxSynchronize.* syscall=futex' '^HOOK hang .*/dev/nvidiactl')
    expect_lines "a hang" "$("${under[@]}" "$hang" dist/wedge_ab "${faulty[@]}" "${hook[@]}" 2>&1)" \
        "${saw_the_hang[@]}" '^GPU number=0 pci=[0-9a-f]\{4\}:'
    expect_lines "a hang under cuprobe --via" \
        "$("${under[@]}" "$hang" dist/cuprobe run wedge_ab --via env "${faulty[@]}" "${hook[@]}" 2>&1)" "${saw_the_hang[@]}"
    expect_lines "a crash" "$("${under[@]}" "$crash" dist/wedge_ab "${faulty[@]}" "${hook[@]}" 2>&1)" \
        '^SIGNAL SIGSEGV .* library=/' '^HOOK crash .*/dev/nvidiactl'
    for probe in "${probes[@]}"; do
        [[ $probe == call_sequence ]] || expect_ok "$probe --trace" "dist/$probe" --fail-fast --trace
    done
}

numbered_routes() {
    for number in $(seq "$1" "$2"); do echo "$number ${routes[number % 2]}"; done
}

part_clean() {
    local runs passed
    for probe in "${probes[@]}"; do
        if [[ " ${ports[*]} " == *" $probe "* ]]; then runs=50; else runs=20; fi
        # shellcheck disable=SC2016  # The inner shell expands these.
        local run=(sh -c '"$0" --fail-fast --route "$3" >"$1.$2.log" 2>&1' "dist/$probe" "$work/$probe")
        numbered_routes 1 2 | xargs -L 1 "${run[@]}"
        numbered_routes 3 "$runs" | xargs -P 6 -L 1 "${run[@]}"
        passed=$(tail -qn 1 "$work/$probe".*.log | grep -cx 'STATUS OK')
        echo "$probe: $passed of $runs runs OK"
        grep -h '^CASE .* SKIP' "$work/$probe".*.log | sort | uniq -c
        ((passed == runs)) || fail "$probe"$'\n'"$(grep -Lx 'STATUS OK' "$work/$probe".*.log | head -n 1 | xargs cat)"
    done
}

# The server has folders of its own, so no other user of the GPU meets it.
part_mps() {
    command -v nvidia-cuda-mps-control >/dev/null || {
        echo "not run: nvidia-cuda-mps-control is not on PATH"
        return
    }
    local under=(env "CUDA_MPS_PIPE_DIRECTORY=$work/mps" "CUDA_MPS_LOG_DIRECTORY=$work/mps")
    mkdir "$work/mps"
    "${under[@]}" nvidia-cuda-mps-control -d
    for probe in "${probes[@]}"; do
        for route in "${routes[@]}"; do
            expect_ok "$probe under MPS, $route" "${under[@]}" "dist/$probe" --route "$route"
        done
    done
    [[ -n $("${under[@]}" nvidia-cuda-mps-control <<<get_server_list) ]] || fail "no probe reached the MPS server"
    stop_mps
}

part_fault() {
    expect_ok "driver_answers --fault-gpu" dist/driver_answers --fault-gpu --case sticky_error
    expect_ok "kernel_features --fault-gpu" dist/kernel_features --fault-gpu --case failed_assert
}

part_layers() {
    local under=(env "CUPROBE_FAULT_LIBCUDA=$libcuda") faulty=(--fail-fast --libcuda dist/fault/libcuda.so.1) output
    for probe in stream_order graph_replay streams_events_probe; do
        expect_ok "$probe, holds by the clock" "${under[@]}" CUPROBE_FAULT=shadow-mapping "dist/$probe" "${faulty[@]}"
    done
    local names=cuDevicePrimaryCtxRelease_v2,cuIpcOpenMemHandle_v2,cuGraphInstantiate_v2
    names+=,cuGetProcAddress_v1,cuEventElapsedTime_v1,cuCtxSynchronize_v1
    for probe in context_churn graph_replay module_load wedge_recover; do
        expect_ok "$probe, other names" "${under[@]}" "CUPROBE_FAULT=missing call=$names" "dist/$probe" "${faulty[@]}" \
            --route direct
    done
    SECONDS=0
    output=$(CUDA_LAUNCH_BLOCKING=1 dist/stream_order)
    echo "stream_order with blocking launches: $(tail -n 1 <<<"$output") after $SECONDS s"
    [[ $output == *"CASE same_stream SKIP a launch returns only"*"STATUS OK" ]] || fail "blocking launches"$'\n'"$output"
}

part_scripts() {
    local controls example name
    controls=$(dist/call_sequence | grep '^CONTROLS')
    echo "$controls"
    if ! [[ $controls =~ raced=([0-9]+)\ of=([0-9]+) ]] || ((100 * BASH_REMATCH[1] < 95 * BASH_REMATCH[2])); then
        fail "under 95% of the controls showed their race"
    fi
    for example in examples/*.steps; do
        name=$(basename "$example" .steps)
        dist/call_sequence --script "$example" --emit-c >"$work/$name.c"
        cc "$work/$name.c" -ldl -o "$work/$name"
        if [[ $name == early-upload ]]; then
            grep '^VERDICT wrong-data stage=ordering' <(dist/call_sequence --script "$example") ||
                fail "$example must fail on NVIDIA's driver"
            grep '^WRONG_DATA' <("$work/$name") || fail "$name.c must fail on NVIDIA's driver"
        else
            expect_ok "$example" dist/call_sequence --script "$example"
            expect_ok "$name.c" "$work/$name"
            dist/call_sequence --script "$example" --emit-c --route direct | cc -x c - -ldl -o "$work/$name-direct"
            expect_ok "$name.c by the direct route" "$work/$name-direct"
        fi
    done
}

# search_side_by_side PROCESSES CALLS SECONDS [FLAG...]: starts that many searches at a time, each with a seed of its
# own, until they have checked that many calls.
search_side_by_side() {
    local processes=$1 wanted=$2 search=(dist/call_sequence --search "$3" "${@:4}") calls=0 number log
    while ((calls < wanted)); do
        local started=()
        for number in $(seq "$processes"); do
            "${search[@]}" >"$work/search.$number.log" 2>&1 &
            started+=($!)
        done
        wait "${started[@]}"
        for number in $(seq "$processes"); do
            log=$work/search.$number.log
            [[ $(tail -n 1 "$log") == "STATUS OK" ]] || {
                fail "a search"$'\n'"$(cat "$log")"
                return
            }
            calls=$((calls + $(sed -n 's/^SEARCH .* calls=\([0-9]*\) .*/\1/p' "$log")))
        done
    done
    echo "${search[*]}, $processes at a time: no finding in $calls calls"
}

part_search() {
    search_side_by_side 1 2500000 55
    search_side_by_side 4 2500000 55
}

# pass_whole RUNS AT_A_TIME COMMAND...: each run must pass, and skip no case.
pass_whole() {
    local runs=$1 at_a_time=$2 logs flawed
    shift 2
    logs=$(mktemp -d "$work/runs.XXXXXX")
    # shellcheck disable=SC2016  # The inner shell expands these.
    seq "$runs" | xargs -P "$at_a_time" -I{} sh -c '"$@" >"$0" 2>&1' "$logs/{}" "$@"
    flawed=$(sort -u <(grep -Lx 'STATUS OK' "$logs"/*) <(grep -l '^CASE .* SKIP' "$logs"/*))
    echo "$*: $((runs - $(wc -w <<<"$flawed"))) of $runs runs OK"
    [[ -z $flawed ]] || fail "$*"$'\n'"$(grep -v ' OK$' "$(head -n 1 <<<"$flawed")")"
}

part_runtimes() {
    local runtimes runtime
    read -ra runtimes <<<"${LIBCUDARTS:-libcudart.so.13}"
    for runtime in "${runtimes[@]}"; do
        # The GPU takes turns with the delays of several processes, so side by side is slower.
        pass_whole $(((100 + ${#runtimes[@]} - 1) / ${#runtimes[@]})) 1 dist/call_sequence --libcudart "$runtime"
        search_side_by_side 1 $((1000000 / ${#runtimes[@]})) 15 --libcudart "$runtime"
        dist/call_sequence --libcudart "$runtime" --script examples/streams.steps --emit-c | cc -x c - -ldl -o "$work/streams"
        expect_ok "streams.c through $runtime" "$work/streams"
    done
}

part_vendor() {
    pass_whole 100 6 dist/runtime_start
    pass_whole 100 6 dist/vendor_libraries ${LIBRARIES:+--libraries "$LIBRARIES"}
}

part_jit() {
    [[ -n ${OTHER_LIBCUDA:-} ]] || {
        echo "not run: OTHER_LIBCUDA is not set"
        return
    }
    dist/wedge_ab --libcuda "$OTHER_LIBCUDA" | grep '^DRIVER'
    for probe in "${probes[@]}"; do
        expect_ok "$probe --image ptx" "dist/$probe" --fail-fast --image ptx --libcuda "$OTHER_LIBCUDA"
    done
    install -D "$OTHER_LIBCUDA" "$work/no-jit/libcuda.so.1"
    local output
    output=$(dist/wedge_ab --image ptx --libcuda "$work/no-jit/libcuda.so.1")
    echo "without its own JIT: $(grep '^VERDICT' <<<"$output")"
    [[ $output == *"VERDICT no-driver"* ]] || fail "the library without its own JIT"$'\n'"$output"
}

part_matrix() {
    dist/fault/matrix "$libcuda" --jobs 8 --hang-timeout 6 || fail "the fault matrix"
}

identity=$(dist/wedge_ab --fail-fast)
grep -E '^(DRIVER|DEVICE|HINT)' <<<"$identity"
libcuda=$(sed -n 's/^DRIVER .* path=//p' <<<"$identity")
[[ $identity == *$'\n'DEVICE* ]] || exit 125

(($# > 0)) || set -- alone real bare evidence clean mps layers scripts search runtimes vendor matrix jit
for part in "$@"; do
    declare -F "part_$part" >/dev/null || {
        echo "unknown part '$part': choose from alone, real, bare, evidence, clean, mps, layers, scripts, search, runtimes, vendor, matrix, jit and fault" >&2
        exit 2
    }
    echo "== $part"
    "part_$part"
done
[[ $identity != *"DEVICE Simulated"* ]] || echo "SIMULATED: no GPU was tested"
echo "GPU CHECK: $failures failed"
((failures == 0))
