fn main() {
    probe_core::build::embed(&["../../../kernels/victory_atomics.cu"]);
}
