fn main() {
    const TWIN: &str = "../../../kernels/module_twin.cu";
    probe_core::build::embed_with_fatbins(
        &["../../../kernels/module_load.cu", TWIN, "../../../kernels/module_cousin.cu"],
        TWIN,
    );
}
