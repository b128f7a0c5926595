fn main() {
    const KERNELS: &str = "../../../kernels/api_sweep.cu";
    probe_core::build::embed_with_fatbins(&[KERNELS], KERNELS);
}
