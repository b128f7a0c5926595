//! The lines in which the first worker says what it tests: DRIVER, ROUTE, DEVICE and GPU.

use crate::contract::{AlsoDirect, Head};
use crate::driver::{self, Attribute, Device, Driver, Route, identity};
use crate::harness::Flags;
use crate::lab::session::Plan;
use crate::lab::stop::Outcome;
use crate::say;
use std::path::PathBuf;

/// Gives the library's version, which only NVIDIA's own has.
pub(super) fn print_driver(driver: &Driver, api: driver::Result<i32>) -> Option<String> {
    let path = driver.path();
    let version = path.as_deref().and_then(identity::library_version);
    print_library(api, version.clone(), path);
    version
}

/// The DRIVER line, for libcuda or for a runtime that is tested in its place.
pub(super) fn print_library(api: driver::Result<i32>, version: Option<String>, path: Option<PathBuf>) {
    let known = |text: Option<String>| text.unwrap_or("unknown".into());
    say!(
        "{} api={} version={} kernel={} path={}",
        Head::Driver,
        known(api.ok().map(identity::cuda_version_text)),
        known(version),
        known(identity::kernel_module_version(|path| std::fs::read_to_string(path).ok())),
        known(path.map(|path| path.display().to_string())),
    );
}

/// `is_same_code` says that both routes lead to the same functions of NVIDIA's own library. Equal addresses are
/// not enough in a layer, which may handle modules and libraries quite differently.
pub(super) fn print_route(plan: &Plan, flags: &Flags, is_same_code: bool) {
    if flags.route == Route::Direct {
        return say!("{} {}", Head::Route, flags.route.name());
    }
    let selected = plan.cases_for_both_routes.iter().filter(|case| flags.cases.contains(case));
    let also_direct = match is_same_code {
        true => AlsoDirect::Cases(selected.map(|&case| case.into()).collect()),
        false => AlsoDirect::Everything,
    };
    say!("{} {} {also_direct}", Head::Route, flags.route.name());
}

/// What the driver says of the GPU under test.
pub struct DeviceFacts {
    pub(super) device: Device,
    pub(super) name: String,
    /// The major and the minor compute capability.
    pub capability: (i32, i32),
    /// How many it has.
    pub multiprocessors: i32,
    pub(super) memory: usize,
}

/// The DEVICE and GPU lines. The CUDA runtime makes the calls for the second at its start too, so they are nothing
/// unusual for a layer. A missing `cuDeviceGetCount` or PCI address is shown as `unknown`.
pub(super) fn print_device(driver: &Driver, facts: &DeviceFacts, number: i32) -> Outcome {
    let DeviceFacts { device, ref name, capability: (major, minor), multiprocessors, memory } = *facts;
    say!("{} {name} cc={major}.{minor} sm={multiprocessors} mem={memory}", Head::Device);
    let mut others = "unknown".to_string();
    if driver.has("cuDeviceGetCount") {
        others = (driver.device_count()?.max(1) - 1).to_string();
    }
    let domain = driver.device_attribute(device, Attribute::PCI_DOMAIN_ID);
    let bus = driver.device_attribute(device, Attribute::PCI_BUS_ID);
    let slot = driver.device_attribute(device, Attribute::PCI_DEVICE_ID);
    // As the kernel module writes it in an Xid line.
    let address = match (domain, bus, slot) {
        (Ok(domain), Ok(bus), Ok(slot)) => format!("{domain:04x}:{bus:02x}:{slot:02x}"),
        _ => "unknown".into(),
    };
    say!("{} number={number} pci={address} others_not_tested={others}", Head::Gpu);
    Ok(())
}
