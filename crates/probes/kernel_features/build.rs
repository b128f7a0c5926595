fn main() {
    probe_core::build::embed(&[
        "../../../kernels/kernel_features.cu",
        "../../../kernels/deep_stack.cu",
        "../../../kernels/device_assert.cu",
        "../../../kernels/device_malloc.cu",
        "../../../kernels/device_printf.cu",
        "../../../kernels/textures.cu",
        "../../../kernels/sm_80/tensor_core.cu",
        "../../../kernels/sm_90/programmatic.cu",
        "../../../kernels/sm_90_cuda_12/tensor_map.cu",
    ]);
}
