//! `--size`.

use probe_core::{Outcome, Run, Stop};

/// Filling all of a GPU has crashed hosts, and the driver needs some room itself.
const MOST_PERCENT: usize = 95;

pub enum Size {
    Bytes(usize),
    PercentOfFree(usize),
}

impl std::str::FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let (digits, unit) =
            text.split_at(text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len()));
        let number = digits.parse::<usize>().ok();
        let scaled =
            |shift: u32| number?.checked_mul(1 << shift).filter(|&bytes| bytes >= 1 << 10).map(Size::Bytes);
        let size = match unit.to_ascii_uppercase().as_str() {
            "%" => number.filter(|percent| (1..=MOST_PERCENT).contains(percent)).map(Size::PercentOfFree),
            "" => scaled(0),
            "K" | "KB" | "KIB" => scaled(10),
            "M" | "MB" | "MIB" => scaled(20),
            "G" | "GB" | "GIB" => scaled(30),
            _ => None,
        };
        size.ok_or(format!("expected a whole number with K, M or G, from 1K up; or 1% to {MOST_PERCENT}%"))
    }
}

impl Size {
    /// A skip if that much is not free.
    pub fn bytes(&self, run: &Run) -> Outcome<usize> {
        let free = run.free_memory()?;
        match *self {
            Size::PercentOfFree(percent) => Ok(free / 100 * percent),
            Size::Bytes(bytes) if bytes <= free / 100 * MOST_PERCENT => Ok(bytes),
            Size::Bytes(bytes) => Err(Stop::Skip(format!(
                "--size {bytes} is more than {MOST_PERCENT}% of the {free} bytes that are free"
            ))),
        }
    }
}
