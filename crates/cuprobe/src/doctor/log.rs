//! What the kernel module has logged.

use crate::cli::text::shorten;
use crate::machine::root::Root;
use rustix::fs::OFlags;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

/// After these, the GPU does no more work until it is reset: lost memory, dead firmware or a lost link.
const FATAL_XIDS: &[u32] = &[46, 48, 62, 79, 95, 119, 120, 140, 143];
/// The driver's own verdict, as in `GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)`.
const RECOVERY_XID: u32 = 154;

const TAIL_BYTES: u64 = 8 << 20;
const LONGEST_MESSAGE: usize = 200;
/// The first words of messages that the module spreads over several lines. Each ends at a full stop.
const LONG_MESSAGES: [&str; 5] =
    ["The NVIDIA ", "API mismatch", "request_mem_region", "This can ", "Please "];
/// The first words of harmless messages.
const ROUTINE: [&str; 5] = ["loading ", "GPU at ", "GPU Board Serial", "Persistence mode", "Please "];

/// One message, on one line and without its `NVRM:`.
pub struct Message(pub String);

/// The messages of this boot, oldest first. From before the module was last loaded, only Xids are kept.
pub struct Log(pub Vec<Message>);

impl Message {
    /// The 79 of `Xid (PCI:0000:01:00): 79, ...`.
    pub fn xid(&self) -> Option<u32> {
        let (_, rest) = self.0.strip_prefix("Xid")?.split_once("): ")?;
        rest.split(',').next()?.trim().parse().ok()
    }

    /// What the driver now asks for, if this is its verdict on a GPU.
    fn recovery_action(&self) -> Option<&str> {
        self.0.rsplit_once(" to ").filter(|_| self.xid() == Some(RECOVERY_XID)).map(|(_, action)| action)
    }

    pub fn asks_for_a_reboot(&self) -> bool {
        self.recovery_action().is_some_and(|action| action.contains("Reboot"))
    }

    fn is_fatal(&self) -> bool {
        self.xid().is_some_and(|xid| FATAL_XIDS.contains(&xid))
            || self.asks_for_a_reboot()
            || self.recovery_action().is_some_and(|action| action.contains("Reset"))
    }

    /// The `Xid (PCI:0000:01:00` of an Xid.
    fn gpu(&self) -> Option<&str> {
        self.0.split_once("): ").map(|(gpu, _)| gpu)
    }

    /// Equal for messages that differ only in their addresses and counts.
    fn kind(&self) -> String {
        match self.xid() {
            Some(number) => number.to_string(),
            None => self.0.replace(|c: char| c.is_ascii_hexdigit(), ""),
        }
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.0.starts_with(start))
    }

    fn goes_on_with(&self, next: &Message) -> bool {
        let is_unfinished = self.starts_with_any(&LONG_MESSAGES) && !self.0.ends_with('.');
        (is_unfinished || self.0.ends_with(':')) && !next.starts_with_any(&["Xid", "GPU "])
    }
}

impl fmt::Display for Message {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "NVRM: {}", shorten(&self.0, LONGEST_MESSAGE))
    }
}

impl Log {
    /// `None` if no log can be read.
    pub fn read(root: &Root) -> Option<Self> {
        let open = |name| {
            let nonblocking = OFlags::NONBLOCK.bits() as i32;
            File::options().read(true).custom_flags(nonblocking).open(root.path(name)).ok()
        };
        let mut file = ["/dev/kmsg", "/var/log/kern.log", "/var/log/messages"].into_iter().find_map(open)?;
        if let Some(start) = file.metadata().ok()?.len().checked_sub(TAIL_BYTES) {
            file.seek(SeekFrom::Start(start)).ok()?;
        }
        let mut log = Self(Vec::new());
        // /dev/kmsg gives a record for each read, and an error at its end.
        let records = BufReader::with_capacity(1 << 16, file.take(TAIL_BYTES)).split(b'\n');
        for record in records.map_while(Result::ok) {
            // That is how /dev/kmsg and rsyslog write a line break within a record.
            let record = String::from_utf8_lossy(&record).replace("\\x0a", "\n").replace("#012", "\n");
            for line in record.lines() {
                log.add(line);
            }
        }
        log.0.retain(|message| !message.starts_with_any(&ROUTINE));
        Some(log)
    }

    fn add(&mut self, line: &str) {
        if line.contains("Linux version ") {
            self.0.clear();
        } else if line.contains("Nvlink Core is being initialized") {
            // The module says this first whenever it is loaded. It will repeat any complaint that still holds.
            self.0.retain(|message| message.xid().is_some());
        } else if let Some((_, text)) = line.split_once("NVRM:").or_else(|| line.split_once("NVRM ")) {
            let message = Message(text.trim().into());
            match self.0.last_mut() {
                Some(last) if last.goes_on_with(&message) => last.0 += &format!(" {}", message.0),
                _ => self.0.push(message),
            }
        }
    }

    /// The fatal Xid that calls for the most. A verdict of the driver's counts only until its next on that GPU.
    pub fn fatal(&self) -> Option<&Message> {
        let is_superseded = |at: usize| {
            let is_later_verdict =
                |later: &Message| later.recovery_action().is_some() && later.gpu() == self.0[at].gpu();
            self.0[at].recovery_action().is_some() && self.0[at + 1..].iter().any(is_later_verdict)
        };
        let fatal = (0..self.0.len()).filter(|&at| self.0[at].is_fatal() && !is_superseded(at));
        fatal.map(|at| &self.0[at]).max_by_key(|message| message.asks_for_a_reboot())
    }

    /// A few messages for the screen, in the log's order. A fault is followed by a flood of its effects, so
    /// the latest ones would not do.
    pub fn excerpt(&self) -> Vec<&Message> {
        let (mut xids, others): (Vec<_>, Vec<_>) =
            (0..self.0.len()).partition(|&at| self.0[at].xid().is_some());
        xids.reverse();
        xids.sort_by_key(|&at| !self.0[at].is_fatal());
        let latest_others = others.iter().rev().copied().collect();

        let mut chosen = Vec::new();
        let mut kinds = Vec::new();
        for (candidates, most) in [(xids, 3), (others, 2), (latest_others, 2)] {
            let enough = chosen.len() + most;
            for at in candidates {
                if chosen.len() < enough && !kinds.contains(&self.0[at].kind()) {
                    kinds.push(self.0[at].kind());
                    chosen.push(at);
                }
            }
        }
        chosen.sort();
        chosen.into_iter().map(|at| &self.0[at]).collect()
    }
}
