//! The folder under which a machine's files are looked for.

use crate::files;
use std::path::{Path, PathBuf};

/// Where /proc, /sys, /dev and the libraries are looked for.
pub struct Root(pub PathBuf);

impl Root {
    pub fn real() -> Self {
        Self("/".into())
    }

    pub fn path(&self, absolute: impl AsRef<Path>) -> PathBuf {
        let absolute = absolute.as_ref();
        self.0.join(absolute.strip_prefix("/").unwrap_or(absolute))
    }

    pub fn has(&self, absolute: &str) -> bool {
        self.path(absolute).exists()
    }

    pub fn text(&self, absolute: &str) -> Option<String> {
        let bytes = files::read_start(&self.path(absolute), 1 << 16).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
    }
}
