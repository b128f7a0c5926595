#!/usr/bin/env bash
# Copies a release build into dist/, or a folder in it, refusing any program that would not start in a bare guest.
# Usage: fill-dist.sh BUILD_FOLDER DIST_FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
built=$1
dist=$2

scripts/list-probes.py >"$dist/probes.txt"
while read -r probe _ limit; do
    scripts/check-portable.sh "$built/$probe" "$limit"
    install -D "$built/$probe" "$dist/$probe"
done <"$dist/probes.txt"
# It needs a recording, so it is not in that list.
scripts/check-portable.sh "$built/trace_replay" 1000000
install -D "$built/trace_replay" "$dist/trace_replay"
scripts/check-portable.sh "$built/cuprobe"
install -D "$built/cuprobe" "$dist/cuprobe"
install -D "$built/libsim_driver.so" "$dist/sim/libcuda.so.1"
install -D "$built/libfault_driver.so" "$dist/fault/libcuda.so.1"
# So that the manual's commands work here as they do in the archive.
ln --symbolic --relative --force --target-directory "$dist" examples ansible/fleet.yml
