//! The kernel images that a probe embeds, and which of them a GPU can run.

use crate::driver::vendor::DeviceCode;
use crate::harness::ImageKind;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;

/// One .cu file, as the build helper embeds it.
pub struct Program {
    /// The file's name without its ending.
    pub name: &'static str,
    /// The names of its kernels.
    pub kernels: &'static [&'static CStr],
    /// Whether its file says `NEEDS_REAL_GPU`.
    pub needs_real_gpu: bool,
    /// The cubins from old to new, then the PTX.
    pub images: &'static [Image],
    /// Each of those again as a fatbin, if the program is embedded for the CUDA runtime.
    pub fatbins: &'static [Image],
}

/// One compiled form of a [`Program`].
pub struct Image {
    /// Cubin or PTX.
    pub kind: ImageKind,
    /// As in `sm_90`.
    pub arch: i32,
    /// The major CUDA version that a driver needs to read it.
    pub cuda: i32,
    /// All images of the probe.
    pub all: &'static Packed,
    /// Its place among them.
    pub range: Range<usize>,
}

/// A probe's images, joined and compressed, and what they unpack to.
pub struct Packed(pub &'static [u8], pub OnceLock<Vec<u8>>);

/// What decides which images can run.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub capability: (i32, i32),
    pub api: i32,
}

impl Image {
    /// As the driver takes it.
    pub fn bytes(&self) -> &'static [u8] {
        let Packed(packed, unpacked) = self.all;
        let unpack = || crate::packing::unpack(packed, usize::MAX).expect("the build has packed it");
        &unpacked.get_or_init(unpack)[self.range.clone()]
    }

    pub(crate) fn label(&self) -> String {
        match self.kind {
            ImageKind::Cubin => format!("cubin:sm_{}", self.arch),
            ImageKind::Ptx => format!("ptx:compute_{}", self.arch),
        }
    }

    /// A cubin runs within its major architecture; PTX on anything as new as its target.
    pub(crate) fn runs_on(&self, Target { capability: (major, minor), api }: Target) -> bool {
        let target = (self.arch / 10, self.arch % 10);
        api / 1000 >= self.cuda
            && (major, minor) >= target
            && (self.kind == ImageKind::Ptx || major == target.0)
    }
}

impl Program {
    /// What nvcc would register: one fatbin for every GPU. It has only the images of `kind`, if that is given, and
    /// none that is too new for a driver of CUDA `api`, since an old driver may refuse the whole for one entry.
    pub fn for_the_runtime(&self, api: i32, kind: Option<ImageKind>) -> DeviceCode {
        /// A magic number, a version and this length, then the length of all that follows.
        const HEADER_BYTES: usize = 16;
        let first = self.fatbins.first().expect("the program is not embedded for the runtime");
        let mut fatbin = first.bytes()[..HEADER_BYTES].to_vec();
        for image in self.fatbins {
            if image.cuda <= (api / 1000).max(first.cuda) && kind.is_none_or(|kind| kind == image.kind) {
                fatbin.extend(&image.bytes()[HEADER_BYTES..]);
            }
        }
        let length = (fatbin.len() - HEADER_BYTES) as u64;
        fatbin[8..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        // `common.cuh` gives every file this variable.
        DeviceCode { fatbin: fatbin.leak(), kernels: self.kernels, variables: &[(c"witness", 256)] }
    }

    pub(crate) fn summary(&self) -> String {
        let labels: Vec<_> = self.images.iter().map(Image::label).collect();
        format!("{}: {}", self.name, labels.join(" "))
    }
}
