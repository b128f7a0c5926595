//! How the values of `--seed` and `--timeout` are written.

use std::time::Duration;

/// Reads a seed: 64 bits, in decimal or as `0x` and hex digits.
pub fn seed(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Reads `90` or `0.5`, to the millisecond, and refuses zero. The standard float parser would add
/// 20 KB to each probe.
pub fn seconds(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole: u32 = if whole.is_empty() { 0 } else { whole.parse().ok()? };
    let milliseconds: u64 = format!("{fraction:0<3.3}").parse().ok()?;
    Some(Duration::from_millis(u64::from(whole) * 1000 + milliseconds)).filter(|time| !time.is_zero())
}
