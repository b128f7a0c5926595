//! The machine under test, followed through reboots and lost connections.

use super::options::Options;
use crate::error::Result;
use crate::machine::Machine;
use crate::machine::guest::{Address, Guest};
use std::time::Duration;

pub struct Testbed<'a> {
    /// The version known to be in place. Anything may have happened while cuprobe was not running.
    pub installed: Option<usize>,
    address: Option<&'a Address>,
    wait: Duration,
    settle: Duration,
    machine: Option<Machine>,
    /// As of the last connection.
    pub boot_id: Option<String>,
}

impl<'a> Testbed<'a> {
    pub fn new(address: Option<&'a Address>, options: &Options) -> Self {
        let (wait, settle) = (options.wait, options.settle);
        Self { installed: None, address, wait, settle, machine: None, boot_id: None }
    }

    pub fn is_a_guest(&self) -> bool {
        self.address.is_some()
    }

    pub fn is_connected(&self) -> bool {
        self.machine.is_some()
    }

    pub fn disconnect(&mut self) {
        self.machine = None;
    }

    /// Connects if need be. A guest that has never answered is more likely misspelt than rebooting,
    /// so only one that has is waited for.
    pub fn machine(&mut self, has_answered: bool) -> Result<&mut Machine> {
        let machine = match self.machine.take() {
            Some(machine) => machine,
            None => {
                let patience = if has_answered { self.wait } else { Duration::ZERO };
                let machine = Machine::connect(self.address, patience)?;
                let boot_id = machine.system().boot_id;
                if self.boot_id.is_some() && boot_id != self.boot_id {
                    self.installed = None;
                }
                self.boot_id = boot_id;
                machine
            }
        };
        Ok(self.machine.insert(machine))
    }

    /// Returns whether the guest went away after the hook. `reboot` returns before it does, and
    /// runs in that gap would test the old version.
    pub fn await_reboot(&mut self) -> Result<bool> {
        let Some(address) = self.address else {
            return Ok(false);
        };
        if let Ok(mut guest) = Guest::reach(address)? {
            let is_new_boot = guest.system.boot_id != self.boot_id;
            if is_new_boot || guest.stays_up(self.settle)? {
                self.boot_id = guest.system.boot_id.clone();
                self.machine = Some(Machine::Guest(Box::new(guest)));
                return Ok(is_new_boot);
            }
        }
        // The guest answered before the hook, so it is worth waiting for.
        self.machine(true).map(|_| true)
    }
}
