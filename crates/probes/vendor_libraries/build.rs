fn main() {
    probe_core::build::embed(&["../../../kernels/mix_and_hold.cu"]);
}
