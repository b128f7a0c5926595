fn main() {
    probe_core::build::embed(&["../../../kernels/device_memory.cu"]);
}
