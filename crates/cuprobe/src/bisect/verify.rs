//! Whether the driver that a run used is the one that its label names.

use crate::judge::Driver;
use probe_core::driver::identity::is_driver_version;

/// Which fields of the DRIVER line must agree with a label that is a driver version.
#[derive(Clone, Copy, PartialEq, argh::FromArgValue)]
pub enum Verify {
    Both,
    Library,
    Kernel,
    None,
}

fn number(label: &str) -> &str {
    let label = label.strip_prefix(['R', 'r', 'v']).unwrap_or(label);
    label.split(['-', '_', '+', ' ']).next().unwrap_or(label)
}

/// The driver version that each label names, if it does.
pub fn driver_versions(labels: &[String]) -> Vec<Option<&str>> {
    // Bare numbers are driver branches only if they all look like one; build numbers do not.
    let mut bare = labels.iter().filter_map(|label| number(label).parse::<u32>().ok());
    let are_branches = bare.all(|n| n == 418 || ((390..1000).contains(&n) && n % 5 == 0));
    let is_version = |text: &&str| is_driver_version(text) || (are_branches && text.parse::<u32>().is_ok());
    labels.iter().map(|label| Some(number(label)).filter(is_version)).collect()
}

/// Whether `shown` is `wanted`, or a release of that branch.
pub fn is_release_of(wanted: &str, shown: &str) -> bool {
    let mut shown = shown.split('.').map(str::parse::<u32>);
    wanted.split('.').all(|part| Some(part.parse()) == shown.next())
}

/// The field of the DRIVER line that contradicts the version, if one does.
pub fn contradiction(wanted: &str, driver: &Driver, verify: Verify) -> Option<String> {
    let fields = [(Verify::Library, "version", &driver.version), (Verify::Kernel, "kernel", &driver.kernel)];
    fields.into_iter().find_map(|(part, name, shown)| {
        let shown = shown.as_ref().filter(|_| verify == part || verify == Verify::Both)?;
        (!is_release_of(wanted, shown)).then(|| format!("the DRIVER line shows {name}={shown}"))
    })
}
