fn main() {
    probe_core::build::embed(&["../../../kernels/mix_alone.cu"]);
}
