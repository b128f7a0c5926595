//! Lengths of time on the command line, and the timeout that several subcommands take.

use crate::error::{Error, Result};
use std::time::Duration;

pub fn seconds(text: &str) -> std::result::Result<Duration, String> {
    match text.parse() {
        Ok(seconds) if (0.0..=1e7).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds, up to 10000000".into()),
    }
}

pub fn positive_seconds(text: &str) -> std::result::Result<Duration, String> {
    match seconds(text)? {
        Duration::ZERO => Err("expected more than 0 seconds".into()),
        time => Ok(time),
    }
}

/// Seconds, or a time with its units.
pub fn length_of_time(text: &str) -> std::result::Result<Duration, String> {
    // To humantime, `M` is a month.
    let with_units =
        humantime::parse_duration(&text.to_lowercase()).map(|time| time.as_secs_f64().to_string());
    positive_seconds(with_units.as_deref().unwrap_or(text))
        .map_err(|_| "expected a time such as 90s, 30m, 8h or 2d, above 0 and up to 115d".into())
}

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// `--timeout`, or else the `PROBE_TIMEOUT` that the probes honour too.
pub fn timeout(flag: Option<Duration>) -> Result<Option<Duration>> {
    match (flag, std::env::var("PROBE_TIMEOUT")) {
        (None, Ok(text)) if !text.is_empty() => positive_seconds(&text)
            .map(Some)
            .map_err(|problem| Error::usage(format!("PROBE_TIMEOUT={text}: {problem}"))),
        _ => Ok(flag),
    }
}
