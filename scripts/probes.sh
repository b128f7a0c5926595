# shellcheck shell=bash disable=SC2034
# Sourced from the repository's root: the names of the probes, and which of them are ports.

# With no probes, every check would pass.
[[ -s dist/probes.txt ]] || {
    echo "dist/probes.txt is missing; run make dist" >&2
    exit 2
}
mapfile -t probes < <(awk '{ print $1 }' dist/probes.txt)
mapfile -t ports < <(awk '$2 == "port" { print $1 }' dist/probes.txt)
