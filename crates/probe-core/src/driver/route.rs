//! What `--route` chooses.

/// The way from a program to the driver's calls and to its own kernels. A layer may treat the two differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Exported symbols, and modules.
    Direct,
    /// Pointers from `cuGetProcAddress_v2`, and libraries: what the CUDA runtime uses since CUDA 12.
    Runtime,
}
