//! The kernel's side: device nodes, and GPUs on the bus.

use super::child::{self, Message, Task};
use crate::error::Result;
use crate::machine::root::Root;
use rustix::io::Errno;
use std::time::Duration;

const CONTROL_NODE: &str = "/dev/nvidiactl";
const UVM_NODE: &str = "/dev/nvidia-uvm";
const WSL_NODE: &str = "/dev/dxg";

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Opens,
    Fails(Errno),
    /// Something else has its name, such as the empty file that a bind mount leaves.
    NotACharacterDevice,
    Hangs,
    NotTried,
}

pub struct Node {
    pub name: String,
    pub opening: Opening,
}

impl Opening {
    /// The node is missing, or no driver stands behind it.
    pub fn is_absent(self) -> bool {
        matches!(self, Self::NotACharacterDevice | Self::Fails(Errno::NOENT | Errno::NXIO | Errno::NODEV))
    }

    pub fn describe(self) -> String {
        match self {
            Self::Opens => "opens".into(),
            Self::NotACharacterDevice => "not a character device".into(),
            Self::Hangs => "opening hangs".into(),
            Self::NotTried => "not tried".into(),
            Self::Fails(errno) => {
                let name = match errno {
                    Errno::PERM => "EPERM, ",
                    Errno::NOENT => "ENOENT, ",
                    Errno::IO => "EIO, ",
                    Errno::NXIO => "ENXIO, ",
                    Errno::ACCESS => "EACCES, ",
                    Errno::BUSY => "EBUSY, ",
                    Errno::NODEV => "ENODEV, ",
                    _ => "",
                };
                format!("{name}{errno}").replace("(os error ", "(errno ")
            }
        }
    }
}

pub fn open_nodes(root: &Root, is_wsl: bool, deadline: Duration) -> Result<Vec<Node>> {
    let entries = root.path("/dev").read_dir().into_iter().flatten().flatten();
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.strip_prefix("nvidia")?.parse().ok();
    let mut gpus: Vec<u32> = entries.filter_map(number).collect();
    gpus.sort();
    if gpus.is_empty() {
        gpus.push(0);
    }
    let mut names = vec![CONTROL_NODE.to_owned(), UVM_NODE.to_owned()];
    names.extend(gpus.iter().map(|number| format!("/dev/nvidia{number}")));
    if is_wsl {
        names = vec![WSL_NODE.into()];
    }
    let task = Task::OpenNodes(names.iter().map(|name| root.path(name)).collect());
    let answers = child::ask(&task, deadline)?.0.into_iter().filter_map(|message| match message {
        Message::Opened(0) => Some(Opening::Opens),
        Message::Opened(errno @ 1..4096) => Some(Opening::Fails(Errno::from_raw_os_error(errno))),
        Message::NotACharacterDevice => Some(Opening::NotACharacterDevice),
        _ => None,
    });
    // The child opens the nodes in order, so the first one without an answer is where it hung.
    let openings = answers.chain([Opening::Hangs]).chain(std::iter::repeat(Opening::NotTried));
    Ok(names.into_iter().zip(openings).map(|(name, opening)| Node { name, opening }).collect())
}

/// An NVIDIA GPU on the PCI bus.
pub struct Gpu {
    /// The kernel driver that is bound to it.
    pub driver: Option<String>,
    pub device_id: Option<u16>,
}

impl Gpu {
    /// The proprietary module drives neither Grace Hopper, nor Blackwell and later, whose PCI IDs start at
    /// 0x2900.
    pub fn needs_open_module(&self) -> Option<bool> {
        self.device_id.map(|id| matches!(id, 0x2342 | 0x2348 | 0x2900..))
    }
}

/// `None` where the bus cannot be seen.
pub fn gpus(root: &Root) -> Option<Vec<Gpu>> {
    let mut gpus = Vec::new();
    for device in root.path("/sys/bus/pci/devices").read_dir().ok()?.flatten() {
        let read = |file| std::fs::read_to_string(device.path().join(file)).unwrap_or_default();
        if read("vendor").starts_with("0x10de") && read("class").starts_with("0x03") {
            let driver = device.path().join("driver").read_link().ok();
            gpus.push(Gpu {
                driver: driver.and_then(|path| Some(path.file_name()?.to_string_lossy().into())),
                device_id: u16::from_str_radix(read("device").trim().trim_start_matches("0x"), 16).ok(),
            });
        }
    }
    Some(gpus)
}
