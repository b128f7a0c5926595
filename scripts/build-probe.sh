#!/usr/bin/env bash
# Builds one probe as portably as a release, into dist/single/. There it is not taken for part of the release.
# Usage: build-probe.sh TARGET NAME|FOLDER, from the Makefile, which names the toolchain.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$1

# Not every shell expands a ~ after PROBE=.
folder=${2/#\~\//$HOME/}
[[ $folder != trace_replay ]] || folder=crates/trace_replay
[[ -f $folder/Cargo.toml ]] || folder=crates/probes/$folder
if [[ -z $2 || ! -f $folder/Cargo.toml || $folder -ef . ]]; then
    echo "PROBE='$2' is neither a probe's name nor its crate's folder. Try: make probe PROBE=wedge_ab" >&2
    exit 2
fi

# An outside crate shares our target folder, so that probe-core is not compiled again.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
scripts/build-portable.sh "$target" --manifest-path "$folder/Cargo.toml"
name=$(cargo tree --manifest-path "$folder/Cargo.toml" --depth 0 --quiet | sed -n '1s/ .*//p')
scripts/check-portable.sh "$CARGO_TARGET_DIR/$target/release/$name"
install -D "$CARGO_TARGET_DIR/$target/release/$name" "dist/single/$name"
echo "dist/single/$name"
