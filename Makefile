# make run      build, then run the probes: on the GPU, or on the simulator if there is no driver
# make dist     build the portable binaries, and the release archive, into dist/
# make test     run every test; needs no GPU
# make gpu-kit  dist/, plus the old glibc that scripts/gpu-check.sh needs
# make lint     rustfmt, clippy, rustdoc, shellcheck, ruff and mypy

TOOLCHAIN := $(CURDIR)/.toolchain
TARGET := x86_64-unknown-linux-gnu
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(TARGET)/release
PROBES := $(notdir $(wildcard crates/probes/*))

export NVCC := $(TOOLCHAIN)/nvidia/cu13/bin/nvcc
export CUPROBE_OLD_PTXAS := $(TOOLCHAIN)/nvidia/cuda_nvcc/bin/ptxas
export CUPROBE_CUDART := $(TOOLCHAIN)/nvidia/cuda_runtime/lib/libcudart_static.a
export CARGO_ZIGBUILD_ZIG_PATH := $(TOOLCHAIN)/ziglang/zig
export CARGO_ZIGBUILD_CACHE_DIR := $(TOOLCHAIN)/cache
export ZIG_GLOBAL_CACHE_DIR := $(TOOLCHAIN)/cache

.PHONY: dist gpu-kit run test lint archive clean

dist: .toolchain/installed
	mkdir -p dist && rm -f dist/source.sum && scripts/source-sum.sh >dist/source.sum.new
	scripts/build-portable.sh $(TARGET)
	scripts/fill-dist.sh "$(BUILT)" $(PROBES)
	mv dist/source.sum.new dist/source.sum
	scripts/pack.sh cuprobe $(PROBES)

gpu-kit: dist
	scripts/fetch-glibc.sh

run: dist
	@scripts/run-probes.sh

test: dist
	cargo test --locked --workspace --no-fail-fast

lint: .toolchain/linters/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS=--deny=warnings cargo doc --locked --no-deps --package probe-core --features build
	shellcheck --external-sources .ci/run scripts/*.sh
	.toolchain/linters/bin/ruff check scripts
	.toolchain/linters/bin/ruff format --check scripts
	PYTHONPATH=.toolchain/linters python3 -m mypy --strict --cache-dir .toolchain/cache/mypy scripts

# For scripts that need a name without the version: the programs alone, with no folder around them.
archive: dist
	tar -czf dist/cuprobe-x86_64-linux.tar.gz -C dist cuprobe $(PROBES)

clean:
	rm -rf dist target

.toolchain/installed: scripts/toolchain-pins.txt
	scripts/install-pins.sh $< $(@D)

.toolchain/linters/installed: scripts/linter-pins.txt .toolchain/installed
	scripts/install-pins.sh $< $(@D)
