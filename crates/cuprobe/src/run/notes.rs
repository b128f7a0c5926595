//! Lines for the summary about the probes, GPUs and libraries that were not tested.

use super::options::Devices;
use super::plan::Plan;
use crate::machine::program::LIBRARY_TESTER;
use crate::report::{ProbeResult, Report};

pub fn about(plan: &Plan, report: &Report, is_a_default_run: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if !plan.absent.is_empty() {
        notes.push(format!("Not beside cuprobe: {}", plan.absent.join(" ")));
    }
    // A slice has a name like `NVIDIA A100-SXM4-40GB MIG 1g.5gb`.
    let is_under_mig = report.results.iter().flat_map(|result| &result.gpu).any(|gpu| gpu.contains(" MIG "));
    let other_gpus = report.results.iter().find_map(|result| result.other_gpus).unwrap_or(0);
    match plan.devices {
        Some(Devices::All) if is_under_mig => notes.push(
            "Under MIG, --device all tests the slices that one process can see, and before R570 that is only one. \
             To test another, set CUDA_VISIBLE_DEVICES to its UUID from `nvidia-smi -L`."
                .into(),
        ),
        None if other_gpus > 0 => notes.push(format!("Other GPUs, which --device all would test: {other_gpus}")),
        _ => {}
    }
    let has_no_cublas = |result: &ProbeResult| {
        result.probe == LIBRARY_TESTER && result.skipped_cases.iter().any(|case| case == "cublas_fp32_small")
    };
    if report.results.iter().any(has_no_cublas) {
        notes.push(format!(
            "cuBLAS was not tested; {LIBRARY_TESTER} itself says why. --libraries DIR names a Python environment."
        ));
    }
    if is_a_default_run && may_have_an_unseen_runtime(report) {
        notes.push(
            "If a layer gives your programs a libcudart.so of its own, test that with --libcudart PATH."
                .into(),
        );
    }
    notes
}

fn may_have_an_unseen_runtime(report: &Report) -> bool {
    // Only NVIDIA's own libcuda has a version.
    let has_nvidias_driver =
        report.results.iter().flat_map(|result| &result.driver).any(|driver| driver.version.is_some());
    let may_have_a_layer = !has_nvidias_driver || report.system.variables.contains_key("LD_PRELOAD");
    may_have_a_layer && report.system.replaced_runtimes().next().is_none()
}
