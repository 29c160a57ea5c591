//! A checksum of a whole file. Without one, a flipped bit in Parquet often reads as another number.
//!
//! It stands in the footer's `created_by`, which any other program replaces when it rewrites a file.
//!
//! That text ends in `(build crc32-XXXXXXXX)`: the CRC-32 of the whole file, with those digits as zeros.

use anyhow::{Context, Result, ensure};

const MARK: &str = "(build crc32-";
/// The digits are zeros while the sum is taken.
const BLANK: &str = "00000000";

/// The `created_by` of a file that is yet to be [sealed](seal).
pub(crate) fn unsealed_creator() -> String {
    format!(
        "tracer version {} {MARK}{BLANK})",
        env!("CARGO_PKG_VERSION")
    )
}

pub(crate) fn seal(file: &mut [u8]) -> Result<()> {
    let at = digits_at(file)?;
    let digits = sum(file, at);
    file[at..][..BLANK.len()].copy_from_slice(digits.as_bytes());
    Ok(())
}

/// Returns whether the file has a checksum, and fails if that is wrong.
pub(crate) fn verify(file: &[u8], creator: &str) -> Result<bool> {
    if !creator.contains(MARK) {
        return Ok(false);
    }
    let at = digits_at(file)?;
    let is_right = file[at..].starts_with(sum(file, at).as_bytes());
    ensure!(is_right, "its checksum is wrong");
    Ok(true)
}

fn digits_at(file: &[u8]) -> Result<usize> {
    let mut stretches = file.windows(MARK.len() + BLANK.len());
    let mark = stretches.rposition(|it| it.starts_with(MARK.as_bytes()));
    Ok(mark.context("its checksum is cut short")? + MARK.len())
}

fn sum(file: &[u8], digits_at: usize) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&file[..digits_at]);
    hasher.update(BLANK.as_bytes());
    hasher.update(&file[digits_at + BLANK.len()..]);
    format!("{:08x}", hasher.finalize())
}
