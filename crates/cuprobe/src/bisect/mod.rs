//! `cuprobe bisect`: finds the first bad or first fixed version, even if the failure is flaky.

mod answer;
mod history;
mod journal;
mod labels;
mod options;
mod placeholder;
mod search;
mod session;
mod testbed;
mod verify;

use crate::error::{Exit, Result};
use crate::ssh::Address;
use crate::{interruption, seconds, text};
use journal::Identity;
pub use options::Options;
use session::Session;
use std::ffi::OsString;
use testbed::Testbed;

pub fn main(options: &Options, command: &[OsString]) -> Result<Exit> {
    options.check(command)?;
    let (ssh, folder) = (options.ssh.as_deref(), options.remote_dir.as_deref());
    let address = Address::new(ssh, folder, options.guest_timeout)?;
    let timeout = seconds::timeout(options.timeout)?;
    let identity = Identity {
        versions: labels::read(&options.versions)?,
        command: text::quote_all(command),
        bad: options.bad.clone(),
        switch: options.switch.clone(),
        manual: options.manual,
        ssh: options.ssh.clone(),
    };
    let testbed = Testbed::new(address.as_ref(), options);
    let session = Session::open(options, command, timeout, &identity, testbed)?;
    interruption::catch()?;
    session.search()
}
