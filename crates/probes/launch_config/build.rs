fn main() {
    probe_core::build::embed(&["../../../kernels/launch_config.cu", "../../../kernels/sm_90/clusters.cu"]);
}
