fn main() {
    probe_core::build::embed(&["../../../kernels/wedge_recover.cu"]);
}
