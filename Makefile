# make run              build, then run the probes: on the GPU, or on the simulator if there is no driver
# make dist             build the portable binaries, and the release archive, into dist/
# make probe PROBE=X    build one probe, given by its name or its crate's folder, into dist/single/
# make test             run the tests; needs no GPU
# make lint             rustfmt, clippy, rustdoc, shellcheck, yamllint, ruff and mypy
# make gpu-kit          dist/, plus the old glibc and the BusyBox that scripts/gpu-check.sh needs
# make dist-aarch64     cross-build for Arm into dist/aarch64/, and that archive into dist/
# make test-aarch64     run that build's tests under qemu
# make test-libraries   hold the description of the driver API against NVIDIA's libraries; needs no GPU
# make lint-aarch64     check that all compiles for Arm
# make release-check    the slow checks of packaging: the Arm build, cargo install, and probes from the template
# make release          every check that needs no GPU, which leaves both archives in dist/
# make coverage         list the calls that each case makes into crates/cuprobe/src/trace/coverage.txt
# make facts            read the pinned headers into crates/cuda-driver/facts.txt

TOOLCHAIN := $(CURDIR)/.toolchain
TARGET := x86_64-unknown-linux-gnu
BUILT := $(or $(CARGO_TARGET_DIR),target)/$(TARGET)/release
ARM_TARGET := aarch64-unknown-linux-gnu
ARM_BUILT := $(or $(CARGO_TARGET_DIR),target)/$(ARM_TARGET)/release
PROBES := $(shell scripts/list-probes.py | cut -d ' ' -f 1)
# Building the others' empty test programs would take half a minute.
TESTED_CRATES := $(strip $(foreach manifest,$(wildcard crates/*/Cargo.toml crates/*/*/Cargo.toml),\
	$(if $(shell grep -rlF '[test]' $(dir $(manifest))),--package $(shell sed -n '2s/.*= //p' $(manifest)))))
BLACK_BOX := cargo test --locked $(TESTED_CRATES) --test main --
RELEASE_CRATES := --locked --workspace --exclude probe_template --exclude recorder

export NVCC := $(TOOLCHAIN)/nvidia/cu13/bin/nvcc
export CUPROBE_OLD_PTXAS := $(TOOLCHAIN)/nvidia/cuda_nvcc/bin/ptxas
export CUPROBE_CUDART := $(TOOLCHAIN)/nvidia/cuda_runtime/lib/libcudart_static.a
export CARGO_ZIGBUILD_ZIG_PATH := $(TOOLCHAIN)/ziglang/zig
export CARGO_ZIGBUILD_CACHE_DIR := $(TOOLCHAIN)/cache
export ZIG_GLOBAL_CACHE_DIR := $(TOOLCHAIN)/cache
# Lints and unit tests need no recorder inside cuprobe. scripts/build-portable.sh takes this back.
export CUPROBE_WITHOUT_RECORDER := 1

.PHONY: dist dist-aarch64 probe gpu-kit run coverage facts lint lint-aarch64 clean
.PHONY: test test-units test-binaries test-aarch64 test-libraries release-check release

dist: .toolchain/installed
	mkdir -p dist && rm -f dist/source.sum && scripts/source-sum.sh >dist/source.sum.new
	scripts/build-portable.sh $(TARGET) $(RELEASE_CRATES)
	scripts/fill-dist.sh "$(BUILT)" dist
	install -D "$(BUILT)/fault-matrix" dist/fault/matrix
	install -D "$(BUILT)/faulty-probes" dist/fault/faulty-probes
	install -D "$(BUILT)/floor" dist/bench/floor
	@# Only a debug build of a probe knows the faults that are aimed at it.
	cargo build --locked $(PROBES:%=--package %)
	for probe in $(PROBES); do "$(or $(CARGO_TARGET_DIR),target)/debug/$$probe" --list-faults || exit; done >dist/fault/aimed.txt
	mv dist/source.sum.new dist/source.sum
	scripts/pack.sh x86_64 dist cuprobe trace_replay $(PROBES)

dist-aarch64: export CUPROBE_CUDART := $(TOOLCHAIN)/aarch64/nvidia/cuda_runtime/lib/libcudart_static.a
dist-aarch64: .toolchain/aarch64/installed
	mkdir -p dist/aarch64 && rm -f dist/aarch64/source.sum && scripts/source-sum.sh >dist/aarch64/source.sum.new
	scripts/build-portable.sh $(ARM_TARGET) $(RELEASE_CRATES) --exclude fault-matrix --exclude faulty-probes --exclude floor
	scripts/fill-dist.sh "$(ARM_BUILT)" dist/aarch64
	mv dist/aarch64/source.sum.new dist/aarch64/source.sum
	scripts/pack.sh aarch64 dist/aarch64 cuprobe trace_replay $(PROBES)

# A Rust that has the target is used as it is. Otherwise, a second one is installed for this build alone.
ifeq ($(shell test -d "$$(rustc --print target-libdir --target $(ARM_TARGET))" && echo found),)
dist-aarch64 lint-aarch64: export PATH := $(TOOLCHAIN)/aarch64-rust/bin:$(PATH)
dist-aarch64 lint-aarch64: .toolchain/aarch64-rust/installed
endif

probe: .toolchain/installed
	@scripts/build-probe.sh $(TARGET) "$$PROBE"

gpu-kit: dist
	scripts/fetch-glibc.sh
	! command -v busybox >/dev/null || install "$$(command -v busybox)" dist/busybox

run: dist
	@scripts/run-probes.sh

# Many tests spend their time waiting, as for a timeout, so three share each core.
test test-aarch64: export RUST_TEST_THREADS ?= $(shell echo $$((3 * $$(nproc))))

# The unit tests run beside the others, which often wait.
test: dist
	cargo test --locked $(TESTED_CRATES) --no-run
	$(MAKE) --jobs=2 --keep-going --output-sync --no-print-directory test-units test-binaries

test-units:
	cargo test --locked $(TESTED_CRATES) --no-fail-fast -- --skip probes:: --skip cuprobe::

test-binaries:
	$(BLACK_BOX)

test-aarch64: dist dist-aarch64 .toolchain/aarch64-glibc/installed
	$(BLACK_BOX) --ignored aarch64::

test-libraries: .toolchain/libraries/installed
	$(BLACK_BOX) --ignored description::

release-check: test-aarch64
	$(BLACK_BOX) --ignored new_probe:: release::

release: lint test test-libraries release-check

coverage: dist
	scripts/list-coverage.py >dist/coverage.txt && mv dist/coverage.txt crates/cuprobe/src/trace/

facts: .toolchain/installed
	PYTHONPATH=.toolchain scripts/read-headers.py .toolchain/nvidia/cu13/include >crates/cuda-driver/facts.txt

lint: .toolchain/linters/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS=--deny=warnings cargo doc --locked --no-deps --package cuda-driver --package recording --package probe-core --features build
	shellcheck --external-sources .ci/run scripts/*.sh examples/hooks/*.sh
	.toolchain/linters/bin/ruff check scripts examples
	.toolchain/linters/bin/ruff format --check scripts examples
	PYTHONPATH=.toolchain/linters python3 -m yamllint --strict -d '{extends: default, rules: {line-length: {max: 120}}}' ansible
	PYTHONPATH=.toolchain/linters:.toolchain python3 -m mypy --strict --cache-dir .toolchain/cache/mypy scripts
	PYTHONPATH=.toolchain/linters python3 -m mypy --strict --ignore-missing-imports --cache-dir .toolchain/cache/mypy examples

# The simulator is left out, since its kernels need a C++ compiler for Arm.
lint-aarch64: .toolchain/installed
	cargo check --locked --target $(ARM_TARGET) --workspace --exclude sim-driver

clean:
	rm -rf dist target

.toolchain/installed: scripts/toolchain-pins.txt
	scripts/install-pins.sh $< $(@D)

.toolchain/linters/installed: scripts/linter-pins.txt .toolchain/installed
	scripts/install-pins.sh $< $(@D)

.toolchain/aarch64/installed: scripts/aarch64-pins.txt .toolchain/installed
	scripts/install-pins.sh $< $(@D) --platform manylinux2014_aarch64

.toolchain/aarch64-rust/installed: scripts/aarch64-rust-pins.txt .toolchain/installed
	@echo 'This Rust lacks the Arm target. To use it, run `rustup target add $(ARM_TARGET)`. Trying conda-forge.'
	scripts/install-conda.sh $(@D) --file $<

.toolchain/aarch64-glibc/installed: scripts/fetch-glibc-aarch64.sh .toolchain/installed
	scripts/fetch-glibc-aarch64.sh $(@D)

.toolchain/libraries/installed: scripts/library-pins.txt .toolchain/installed
	for pin in $$(grep -v '^#' $<); do scripts/install-conda.sh "$(@D)/$${pin#*=}" "$$pin" || exit; done
	touch $@
