//! The kernel's side: device nodes, GPUs on the bus, and what the module has logged.

use super::child::{self, Message, Task};
use crate::error::Result;
use crate::system::Root;
use rustix::fs::OFlags;
use rustix::io::Errno;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

pub const CONTROL_NODE: &str = "/dev/nvidiactl";
pub const UVM_NODE: &str = "/dev/nvidia-uvm";
const WSL_NODE: &str = "/dev/dxg";
const MOST_LOG_LINES: usize = 3;
const LOG_TAIL_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Opens,
    Fails(Errno),
    Hangs,
    NotTried,
}

pub struct Node {
    pub name: String,
    pub opening: Opening,
}

impl Opening {
    pub fn describe(self) -> String {
        match self {
            Self::Opens => "opens".into(),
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
        _ => None,
    });
    let openings = answers.chain([Opening::Hangs]).chain(std::iter::repeat(Opening::NotTried));
    Ok(names.into_iter().zip(openings).map(|(name, opening)| Node { name, opening }).collect())
}

/// The kernel driver bound to each NVIDIA GPU, or `None` where the bus cannot be seen.
pub fn gpu_drivers(root: &Root) -> Option<Vec<String>> {
    let devices = root.path("/sys/bus/pci/devices").read_dir().ok()?.flatten();
    let gpus = devices.filter_map(|device| {
        let starts = |file, prefix| {
            std::fs::read_to_string(device.path().join(file)).is_ok_and(|text| text.starts_with(prefix))
        };
        let driver = device.path().join("driver").read_link().ok();
        let driver = driver.and_then(|path| Some(path.file_name()?.to_string_lossy().into()));
        (starts("vendor", "0x10de") && starts("class", "0x03")).then(|| driver.unwrap_or("no driver".into()))
    });
    Some(gpus.collect())
}

/// The latest Xid lines and other complaints of the module, or `None` if no log can be read.
pub fn complaints(root: &Root) -> Option<Vec<String>> {
    let open = |name| {
        let nonblocking = OFlags::NONBLOCK.bits() as i32;
        File::options().read(true).custom_flags(nonblocking).open(root.path(name)).ok()
    };
    let mut log = ["/dev/kmsg", "/var/log/kern.log", "/var/log/messages"].into_iter().find_map(open)?;
    if let Some(start) = log.metadata().ok()?.len().checked_sub(LOG_TAIL_BYTES) {
        log.seek(SeekFrom::Start(start)).ok()?;
    }
    // /dev/kmsg gives a record for each read, and an error at its end.
    let lines = BufReader::with_capacity(1 << 16, log.take(LOG_TAIL_BYTES)).split(b'\n');
    let mut found = Vec::new();
    for line in lines.map_while(|line| line.ok()) {
        let line = String::from_utf8_lossy(&line);
        let is_complaint = ["Xid", "failed", "mismatch"].iter().any(|word| line.contains(word));
        found.extend(line.find("NVRM:").filter(|_| is_complaint).map(|at| line[at..].to_owned()));
    }
    Some(found.split_off(found.len().saturating_sub(MOST_LOG_LINES)))
}
