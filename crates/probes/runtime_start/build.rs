fn main() {
    probe_core::build::embed_for_the_runtime(&["../../../kernels/mix_alone.cu"]);
    probe_core::build::link_cuda_runtime();
    // See `__wrap_dlopen` in src/runtime.rs.
    println!("cargo::rustc-link-arg=-Wl,--wrap=dlopen");
}
