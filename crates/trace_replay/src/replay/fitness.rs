//! Telling a GPU or driver that cannot run a recording from one that fails it.
//!
//! The program would have adapted to another machine, and a replay cannot.

use super::Machine;
use super::calling::makes_a_context;
use probe_core::contract::set_up;
use probe_core::driver::Error;
use probe_core::driver::identity::cuda_version_text;
use probe_core::suite::DeviceFacts;
use probe_core::{Attribute, Code, Outcome, Stop};
use recording::replay::{Call, Mark};

/// What a device must advertise for the call.
fn features_for(call: &Call) -> Vec<Attribute> {
    const FILE_DESCRIPTOR: u64 = 1;
    const FABRIC: u64 = 8;
    let has = |name, bits| call.value(name).is_some_and(|value| value.number() & bits != 0);
    let mut features = match call.symbol.base() {
        "cuMemAllocManaged" => vec![Attribute::MANAGED_MEMORY],
        "cuMemHostRegister" => vec![Attribute::HOST_REGISTER_SUPPORTED],
        "cuLaunchCooperativeKernel" => vec![Attribute::COOPERATIVE_LAUNCH],
        "cuMemAllocAsync" | "cuMemPoolCreate" | "cuDeviceGetDefaultMemPool" | "cuDeviceGetMemPool" => {
            vec![Attribute::MEMORY_POOLS_SUPPORTED]
        }
        "cuMemAddressReserve" | "cuMemCreate" | "cuMemGetAllocationGranularity" => {
            vec![Attribute::VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED]
        }
        _ => return Vec::new(),
    };
    features.extend(has("is_for_rdma", 1).then_some(Attribute::GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
    features.extend(
        has("handle_types", FILE_DESCRIPTOR)
            .then_some(Attribute::HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
    );
    features.extend(has("handle_types", FABRIC).then_some(Attribute::HANDLE_TYPE_FABRIC_SUPPORTED));
    features
}

impl Machine<'_> {
    #[track_caller]
    pub(super) fn unfit(&self, why: impl Into<String>) -> Stop {
        Stop::no_driver(set_up::UNFIT, why, None)
    }

    /// Follows the first `cuInit`.
    pub(super) fn meet_the_gpu(&mut self) -> Outcome {
        let (driver, recorded) = (self.cold.driver, &self.reader.index.about.gpu);
        self.cuda_version = Some(driver.api_version()?);
        let DeviceFacts { capability: (major, minor), multiprocessors, .. } = self.cold.ask_about_device()?;
        if (10 * major + minor) as u64 != recorded.architecture {
            let (name, architecture) = (&recorded.name, recorded.architecture);
            return Err(self.unfit(format!(
                "it has the code for sm_{architecture} ({name}), and this GPU is sm_{major}{minor}; record on one of this kind"
            )));
        }
        // Kernels whose blocks wait for each other are given as many as the GPU holds.
        if (multiprocessors as u64) < recorded.multiprocessors {
            return Err(self.unfit(format!(
                "its launches were sized for {} multiprocessors, and this GPU has {multiprocessors}; record on one of this size",
                recorded.multiprocessors
            )));
        }
        Ok(())
    }

    /// A driver refuses to tell what came after it.
    pub(super) fn may_differ_by_version(&self, expected: Code, code: Code) -> bool {
        let recorded = self.reader.index.about.gpu.cuda_version;
        match self.cuda_version {
            Some(version) if version < recorded => code == Code::INVALID_VALUE,
            Some(version) if version > recorded => expected == Code::INVALID_VALUE,
            _ => false,
        }
    }

    fn too_old(&self, what: &str, needed: i32, error: Error) -> Option<Stop> {
        let version =
            self.cuda_version.or_else(|| self.cold.driver.api_version().ok()).filter(|&own| own < needed)?;
        let hint = format!(
            "{what} CUDA {}, and this driver is for {}",
            cuda_version_text(needed),
            cuda_version_text(version)
        );
        Some(Stop::no_driver(set_up::UNFIT, hint, Some(error)))
    }

    /// For a call that the library does not give.
    pub(super) fn explain_absence(&self, call: &Call, error: Error) -> Stop {
        let needed = call.lookup.map_or(call.symbol.version(), |lookup| lookup.version);
        self.too_old(&format!("the program calls {} as of", call.symbol.name), needed, error)
            .unwrap_or(error.into())
    }

    /// For a call that succeeded in the program.
    pub(super) fn explain_failure(&self, call: &Call, error: Error) -> Stop {
        let (cold, driver) = (self.cold, self.cold.driver);
        let is_about_code = matches!(
            error.code,
            Code::INVALID_IMAGE | Code::NO_BINARY_FOR_GPU | Code::UNSUPPORTED_PTX_VERSION | Code::INVALID_PTX
        );
        let recorded = self.reader.index.about.gpu.cuda_version;
        if let Some(stop) =
            is_about_code.then(|| self.too_old("its code was loaded under", recorded, error)).flatten()
        {
            return stop;
        }
        if error.code.means_no_jit() {
            return Stop::no_driver(
                set_up::NO_IMAGE,
                "the program loads PTX, and the JIT is missing or switched off",
                Some(error),
            );
        }
        if !cold.has_had_a_context() {
            return if makes_a_context(call) { cold.explain_lack_of_context(error) } else { error.into() };
        }
        let is_lacking = |feature: &Attribute| {
            let answer = driver
                .device_get(cold.flags.device)
                .and_then(|device| driver.device_attribute(device, *feature));
            matches!(answer, Ok(0) | Err(Error { code: Code::INVALID_VALUE, .. }))
        };
        if let Some(feature) = features_for(call).into_iter().find(is_lacking) {
            let hint = format!("the program uses {}, which this device does not advertise", feature.name());
            return Stop::no_driver(set_up::UNFIT, hint, Some(error));
        }
        let is_an_allocation = call
            .arguments
            .all_marks()
            .iter()
            .any(|mark| matches!(mark, Mark::Allocates { .. } | Mark::Gives(_)));
        if error.code == Code::OUT_OF_MEMORY
            && let Some(bytes) = call.value("bytes").filter(|_| is_an_allocation).map(|bytes| bytes.number())
            && driver.free_memory().is_ok_and(|free| (free as u64) < bytes.saturating_add(64 << 20))
        {
            let hint =
                format!("the program allocates {} MiB more, and the GPU has no room for that", bytes >> 20);
            return Stop::no_driver(set_up::NO_MEMORY, hint, Some(error));
        }
        error.into()
    }
}
