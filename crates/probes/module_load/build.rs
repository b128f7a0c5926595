fn main() {
    probe_core::build::embed(&["../../../kernels/module_load.cu", "../../../kernels/module_twin.cu"]);
}
