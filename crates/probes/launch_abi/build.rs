fn main() {
    probe_core::build::embed(&["../../../kernels/launch_abi.cu"]);
}
