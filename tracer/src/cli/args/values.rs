//! Reads the numbers, times and sizes that people type.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::model::{parse_number, without_digit_groups};
use crate::pmu::{Cpu, parse_cpu_list};

/// The kernel reads a period with its top bit set as negative.
const MAX_COUNT: u64 = i64::MAX as u64;
/// The kernel takes a ring buffer's size as a 32-bit power of two.
const MAX_BUFFER_SIZE: u64 = 1 << 31;
/// Longer than any machine stays up, and far from overflowing a clock.
const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// A whole number in `range`, in any form that [`parse_number`] reads.
pub(crate) fn number_in<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T> {
    let (least, most) = (*range.start(), *range.end());
    let number = parse_number(text).filter(|number| range.contains(number));
    let number = number.and_then(|number| T::try_from(number).ok());
    number.with_context(|| match (least, most) {
        (0, MAX_COUNT..) => "give a whole number, such as 50, 1,000 or 10k".into(),
        (1, MAX_COUNT..) => "give a whole number above 0, such as 50, 1,000 or 10k".into(),
        _ => format!("give a whole number from {least} to {most}"),
    })
}

pub(crate) fn count(text: &str) -> Result<u64> {
    number_in(text, 1..=MAX_COUNT)
}

pub(crate) fn count_or_zero(text: &str) -> Result<usize> {
    number_in(text, 0..=u64::MAX)
}

/// A count that may end in `Hz`, as in `99Hz` or `10 kHz`.
pub(crate) fn frequency(text: &str) -> Result<u64> {
    let text = text.trim().to_ascii_lowercase();
    count(text.strip_suffix("hz").unwrap_or(&text))
}

/// Process or thread IDs, with commas or the white space of `pidof` and `pgrep` between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ids(pub Vec<i32>);

impl Ids {
    /// The IDs of a flag that was given several times.
    pub(crate) fn all(lists: &[Self]) -> impl Iterator<Item = i32> {
        lists.iter().flat_map(|list| list.0.iter().copied())
    }
}

pub(crate) fn ids(list: &str) -> Result<Ids> {
    let id = |text: &str| {
        let id = text.parse().ok().filter(|id| *id > 0);
        id.with_context(|| format!("`{text}` is not a process or thread ID"))
    };
    let words = list.split(',').flat_map(str::split_whitespace);
    let ids = words.map(id).collect::<Result<Vec<_>>>()?;
    ensure!(!ids.is_empty(), "the list is empty");
    Ok(Ids(ids))
}

pub(crate) fn cpus(list: &str) -> Result<BTreeSet<Cpu>> {
    let cpus = parse_cpu_list(list)?;
    ensure!(!cpus.is_empty(), "the list is empty");
    Ok(cpus)
}

/// A time with its unit, or a number of seconds.
pub(crate) fn duration_or_zero(text: &str) -> Result<Duration> {
    let text = without_digit_groups(text.trim()).to_ascii_lowercase();
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(&text)?,
    };
    Ok(duration.min(MAX_DURATION))
}

pub(crate) fn duration(text: &str) -> Result<Duration> {
    let duration = duration_or_zero(text)?;
    ensure!(!duration.is_zero(), "give a time above 0");
    Ok(duration)
}

pub(crate) fn size(text: &str) -> Result<u64> {
    let size = parse_size::Config::new()
        .with_binary()
        .parse_size(without_digit_groups(text.trim()));
    size.context("write it like 512K or 64M")
}

pub(crate) fn buffer_size(text: &str) -> Result<u32> {
    let size = size(text)?;
    ensure!(
        (1..=MAX_BUFFER_SIZE).contains(&size),
        "the size must be above 0 and at most 2G"
    );
    Ok(size as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_come_from_pidof_or_pgrep() {
        for list in ["1,22", "1, 22,", "1 22", "1\r\n22\r\n"] {
            assert_eq!(ids(list).unwrap(), Ids(vec![1, 22]), "{list:?}");
        }
        for wrong in ["", "0", "-1", "1,x", "99999999999"] {
            assert!(ids(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_frequency_may_have_its_unit() {
        for text in ["10k", "10,000", "10kHz", "10 000 hz"] {
            assert_eq!(frequency(text).unwrap(), 10_000, "{text}");
        }
        assert!(frequency("0Hz").is_err() && count("9223372036854775808").is_err());
    }

    #[test]
    fn times_and_sizes_take_any_letter_case() {
        for text in ["1.5", "1.5s", "1500MS", "1,500ms", " 1s 500ms "] {
            assert_eq!(
                duration(text).unwrap(),
                Duration::from_millis(1500),
                "{text}"
            );
        }
        for wrong in ["0", "-1", "nan", "inf", "soon"] {
            assert!(duration(wrong).is_err(), "{wrong}");
        }
        assert_eq!(duration_or_zero("0").unwrap(), Duration::ZERO);
        for text in ["4M", "4mb", "4 MiB", "4096k", "4,096k", "4,194,304"] {
            assert_eq!(buffer_size(text).unwrap(), 4 << 20, "{text}");
        }
        assert!(buffer_size("0").is_err() && buffer_size("3G").is_err());
    }
}
