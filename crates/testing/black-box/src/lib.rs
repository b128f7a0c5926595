//! The tests are in `tests/`. They need `make dist` first, which `make test` sees to.
