#!/usr/bin/env bash
# Writes the release archive and its checksum into dist/. Every recipe of the manual can be tried from it alone.
# Usage: pack.sh ARCHITECTURE DIST_FOLDER PROGRAM...
set -euo pipefail
export LC_ALL=C
umask 022
cd "$(dirname "$0")/../dist"
architecture=$1
folder=$2
shift 2

# Not from `cuprobe --version`, since this machine may be unable to run it.
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' ../Cargo.toml)
name=cuprobe-$version-$architecture-linux
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/$name"
(cd "../$folder" && cp --parents -t "$work/$name" "$@" sim/libcuda.so.1 fault/libcuda.so.1)
(cd .. && cp --parents -t "$work/$name" README.md CHANGELOG.md LICENSE NOTICE docs/*.md \
    examples/*.steps examples/hooks/*.sh examples/programs/*.py)
cp ../ansible/fleet.yml "$work/$name/"
install -m 644 ../.toolchain/nvidia_cuda_runtime_cu12-*.dist-info/licenses/License.txt "$work/$name/LICENSE.cuda-runtime"
(cd "$work/$name" && find . -type f -printf '%P\n' | sort | xargs sha256sum >../SHA256SUMS && mv ../SHA256SUMS .)

rm -f cuprobe-[0-9]*-"$architecture"-linux.tar.gz{,.sha256}
# A fixed order, owner and time, so that the same programs give the same bytes.
tar --create --format=ustar --sort=name --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s \
    --mtime='2000-01-01 00:00Z' --directory "$work" "$name" | gzip --best --no-name >"$name.tar.gz"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
