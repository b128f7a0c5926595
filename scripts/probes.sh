# shellcheck shell=bash disable=SC2034
# Sourced from the repository's root: the names of the probes, and which of them are ports.

mapfile -t probes < <(awk '{ print $1 }' dist/probes.txt)
mapfile -t ports < <(awk '$2 == "port" { print $1 }' dist/probes.txt)
