# make run      build, then run the probes: on the GPU, or on the simulator if there is no driver
# make dist     build the portable binaries into dist/
# make test     run every test; needs no GPU
# make gpu-kit  dist/, plus the old glibc that scripts/gpu-check.sh needs
# make lint     rustfmt, clippy and shellcheck

TOOLCHAIN := $(CURDIR)/.toolchain
TARGET := x86_64-unknown-linux-gnu
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(TARGET)/release
PROBES := $(notdir $(wildcard crates/probes/*))

export NVCC := $(TOOLCHAIN)/nvidia/cu13/bin/nvcc
export CUPROBE_OLD_PTXAS := $(TOOLCHAIN)/nvidia/cuda_nvcc/bin/ptxas
export CARGO_ZIGBUILD_ZIG_PATH := $(TOOLCHAIN)/ziglang/zig
export CARGO_ZIGBUILD_CACHE_DIR := $(TOOLCHAIN)/cache
export ZIG_GLOBAL_CACHE_DIR := $(TOOLCHAIN)/cache

.PHONY: dist gpu-kit run test lint archive clean

dist: .toolchain/installed
	.toolchain/bin/cargo-zigbuild zigbuild --locked --release --workspace --target $(TARGET).2.17
	scripts/fill-dist.sh "$(BUILT)" $(PROBES)

gpu-kit: dist
	scripts/fetch-glibc.sh

run: dist
	@scripts/run-probes.sh

test: dist
	cargo test --locked --workspace --no-fail-fast

lint: .toolchain/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck --external-sources .ci/run scripts/*.sh

# The programs only: no test driver belongs in a release.
archive: dist
	tar -czf dist/cuprobe-x86_64-linux.tar.gz -C dist cuprobe $(PROBES)

clean:
	rm -rf dist target

.toolchain/installed: scripts/toolchain-pins.txt
	scripts/install-toolchain.sh
