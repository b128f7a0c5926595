//! NVML starts, and describes the GPUs that CUDA has.

use crate::Options;
use crate::folders;
use crate::library::announce;
use probe_core::driver::identity::version_in_name;
use probe_core::driver::loader_found_no_file;
use probe_core::driver::vendor::{Agreement, Nvml, Trait};
use probe_core::{Outcome, Run, Stop, TestCase};

pub fn case(name: &'static str, on: Trait) -> TestCase<'static> {
    let claim = format!("NVML starts, and agrees with CUDA on each GPU's {}", on.words());
    TestCase::new(name, &claim, move |run| agrees(run, name, on)).in_family("nvml")
}

fn agrees(run: &Run, name: &str, on: Trait) -> Outcome {
    let fail = |error: probe_core::driver::Error| run.fail_library_call(error, Nvml::status_name(error.code));
    let nvml = start(run)?.map_err(fail)?;
    let cuda_gpus = run.gpus()?;
    let nvml_gpus = nvml.gpus(&cuda_gpus).map_err(fail)?;
    nvml.shut_down().map_err(fail)?;
    for gpu in &cuda_gpus {
        match gpu.agreement(on, &nvml_gpus) {
            Agreement::Agrees => run.pass_by_own_model(),
            Agreement::Differs { cuda, nvml } => run.check_value(name, cuda, nvml)?,
            Agreement::CannotTell => {
                return Err(Stop::Skip(format!("NVML does not support the {}", on.words())));
            }
        }
    }
    Ok(())
}

fn start(run: &Run) -> Outcome<probe_core::driver::Result<Nvml>> {
    let named = folders::find(&run.options::<Options>().libraries, Nvml::FILE);
    let loaded = match &named {
        Some(file) => run.load_library(file),
        None => run.load_nvml(run.flags().libcuda.as_deref()),
    };
    let file = loaded.map_err(|text| match loader_found_no_file(Nvml::FILE, &text) {
        true => {
            Stop::Skip("no NVML was found; in a container, it comes with the capability `utility`".into())
        }
        false => Stop::Skip(format!("{} does not load: {text}", Nvml::FILE)),
    })?;
    let path = file.path_of("nvmlInit_v2");
    announce(run, "NVML", &path, &version_in_name(&path).unwrap_or("unknown".into()), named.is_some())?;
    match Nvml::start(file) {
        Err(error) if error.code == Nvml::VERSION_MISMATCH => {
            Err(Stop::Skip("NVML is of another version than the kernel module".into()))
        }
        started => Ok(started),
    }
}
