#!/usr/bin/env bash
# Builds for glibc 2.17 and the target's baseline CPU, with nothing of this machine in the result.
# Usage: build-portable.sh TARGET [CARGO_FLAG...], from the Makefile, which names the toolchain.
set -euo pipefail
cd -P "$(dirname "$0")/.."
unset CUPROBE_WITHOUT_RECORDER

# Panic messages name source files, and those of dependencies lie under the user's home.
cargo fetch --locked --quiet --target "$1"
flags=("--remap-path-prefix=$PWD/=")
for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do
    flags+=("--remap-path-prefix=$registry=crates")
done
# With rust-src installed, rustc names the standard library's files by their place here instead.
commit=$(rustc --version --verbose | sed -n 's/^commit-hash: //p')
flags+=("--remap-path-prefix=$(rustc --print sysroot)/lib/rustlib/src/rust=/rustc/$commit")
flags+=("-Clink-arg=-Wl,-T,$PWD/scripts/no-unwind-tables.ld")
# Every glibc since 2.5 reads the newer table of symbols.
flags+=("-Clink-arg=-Wl,--hash-style=gnu")

# This outranks the user's own flags, where target-cpu=native would make a probe die in a guest.
CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    .toolchain/bin/cargo-zigbuild zigbuild --release --target "$1.2.17" "${@:2}"
