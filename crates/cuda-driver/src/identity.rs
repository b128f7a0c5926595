//! The versions of the library and the kernel module. They are for people to read: whether the two
//! fit together is for the driver to say.

use std::io::Read;
use std::path::Path;

/// As in `12.4` for 12040.
pub fn cuda_version_text(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// Whether `text` looks like `580.178.04` or `535.54`.
pub fn is_driver_version(text: &str) -> bool {
    let parts: Vec<_> = text.split('.').collect();
    let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    (2..=3).contains(&parts.len()) && parts[0].len() == 3 && parts.iter().all(is_number)
}

/// The version at the end of a name such as `libcuda.so.580.178.04`.
pub fn version_in_name(path: &Path) -> Option<String> {
    let (_, ending) = path.file_name()?.to_str()?.rsplit_once(".so.")?;
    is_driver_version(ending).then(|| ending.into())
}

/// The version of a libcuda file, from its name or else from its contents.
pub fn library_version(path: &Path) -> Option<String> {
    version_in_name(path).or_else(|| embedded_version(path))
}

/// Every libcuda from R470 to R595 names a profile file after its own version.
fn embedded_version(path: &Path) -> Option<String> {
    const OVERLAP: usize = 64;
    let (mut file, mut chunk) = (std::fs::File::open(path).ok()?, Vec::new());
    while (&mut file).take(1 << 20).read_to_end(&mut chunk).ok()? > 0 {
        let mut rest = chunk.as_slice();
        while let Some(found) = after(rest, b"nvidia-application-profiles-") {
            rest = found;
            let version =
                rest.iter().position(|&byte| byte == b'-').and_then(|end| str::from_utf8(&rest[..end]).ok());
            if let Some(version) = version.filter(|version| is_driver_version(version)) {
                return Some(version.into());
            }
        }
        chunk.drain(..chunk.len().saturating_sub(OVERLAP));
    }
    None
}

/// What follows the first `marker`. The library is about 90 MB, which a plain loop takes too long over.
fn after<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: the pointers and the lengths describe the two slices.
    let found =
        unsafe { libc::memmem(bytes.as_ptr().cast(), bytes.len(), marker.as_ptr().cast(), marker.len()) };
    (!found.is_null()).then(|| &bytes[found.addr() - bytes.as_ptr().addr() + marker.len()..])
}

/// The version of the loaded kernel module. `read` gives the text of a file.
pub fn kernel_module_version(read: impl Fn(&str) -> Option<String>) -> Option<String> {
    ["/proc/driver/nvidia/version", "/sys/module/nvidia/version"].iter().find_map(|path| {
        let text = read(path)?;
        text.lines().next()?.split_whitespace().find(|word| is_driver_version(word)).map(String::from)
    })
}
