fn main() {
    probe_core::build::embed_for_the_runtime(&["../../../kernels/call_sequence.cu"]);
}
