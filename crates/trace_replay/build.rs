fn main() {
    probe_core::build::embed(&["../../kernels/trace_replay.cu"]);
}
