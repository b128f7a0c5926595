fn main() {
    probe_core::build::embed(&["../../../kernels/streams_events_probe.cu", "../../../kernels/hold_alone.cu"]);
}
