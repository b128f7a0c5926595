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

impl Route {
    /// As `--route` and the ROUTE line write it.
    pub fn name(self) -> &'static str {
        match self {
            Route::Direct => "direct",
            Route::Runtime => "runtime",
        }
    }

    /// The route that is written so.
    pub fn named(name: &str) -> Option<Route> {
        [Route::Direct, Route::Runtime].into_iter().find(|route| route.name() == name)
    }
}
