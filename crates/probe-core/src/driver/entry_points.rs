//! What the library says about itself: its entry points, and its words for a code.

use super::code::{or_if_missing, output};
use super::table::Call;
use super::{Code, Driver, Error, Result};
use std::ffi::CStr;
use std::ptr::{null, null_mut};

impl Driver {
    /// The same driver, with the entry points that probes rely on most taken from `cuGetProcAddress`,
    /// as the CUDA runtime takes them. This makes one call for each.
    #[doc(alias = "cuGetProcAddress")]
    pub fn through_proc_address(&self) -> Result<Driver> {
        const ABI_VERSION: i32 = 11030;
        let mut entries = Vec::new();
        for (call, name) in [
            (Call::cuMemAlloc_v2, c"cuMemAlloc"),
            (Call::cuMemcpyHtoD_v2, c"cuMemcpyHtoD"),
            (Call::cuMemcpyDtoH_v2, c"cuMemcpyDtoH"),
            (Call::cuLaunchKernel, c"cuLaunchKernel"),
            (Call::cuCtxSynchronize, c"cuCtxSynchronize"),
            (Call::cuMemFree_v2, c"cuMemFree"),
        ] {
            // SAFETY: the name is a C string, and at this version it stands for the declared signature.
            let entry = output(null_mut(), |entry| unsafe {
                let older = self.cuGetProcAddress(name.as_ptr(), entry, ABI_VERSION, 0);
                or_if_missing(older, || {
                    self.cuGetProcAddress_v2(name.as_ptr(), entry, ABI_VERSION, 0, &mut 0)
                })
            })?;
            if entry.is_null() {
                return Err(Error { call: self.latest_call(), code: Code::NOT_FOUND, missing: false });
            }
            entries.push((call, entry));
        }
        Ok(self.with_entries(&entries))
    }

    /// The driver's words for a code, if it has any.
    #[doc(alias = "cuGetErrorString")]
    pub fn error_text(&self, code: Code) -> Option<String> {
        // SAFETY: the driver writes one pointer.
        let text = output(null(), |text| unsafe { self.cuGetErrorString(code, text) }).ok()?;
        // SAFETY: a non-null result is a static C string.
        (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }
}
