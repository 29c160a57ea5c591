//! Stretches of a recording's time, written as for perf's `--time`.

use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::model::Timestamp;

const NANOSECOND_DIGITS: usize = 9;

/// Which times of a recording are wanted.
///
/// ```
/// use tracer::session::TimeSelection;
///
/// let after_start_up: TimeSelection = "10%-100%".parse()?;
/// let half_a_second: TimeSelection = "5323.5,5324".parse()?;
/// # Ok::<_, tracer::session::BadTime>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TimeSelection {
    /// Times on the recording's own clock.
    Clock(Vec<RangeInclusive<Timestamp>>),
    /// Parts of the time from the first sample to the last, each within 0 to 1.
    Parts(Vec<RangeInclusive<f64>>),
}

/// Why a text is no [`TimeSelection`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadTime {
    /// It has none of the known forms.
    #[error(
        "write START,END in seconds as `script` prints them, such as 5323.5,5324 (either may be \
         left out), or a part of the recording, such as 20%-50% or 10%/2"
    )]
    Form,
    /// A stretch ends before it starts.
    #[error("the end is before the start")]
    Backwards,
    /// A part reaches past the end of the recording.
    #[error("a part must lie within 0% to 100%")]
    OutsideRecording,
}

impl TimeSelection {
    /// The wanted times. `span` gives the times of the recording's first and last samples, and is
    /// called only if they are needed.
    pub(super) fn resolve<E>(
        &self,
        span: impl FnOnce() -> Result<Option<RangeInclusive<Timestamp>>, E>,
    ) -> Result<Vec<RangeInclusive<Timestamp>>, E> {
        let parts = match self {
            Self::Clock(ranges) => return Ok(ranges.clone()),
            Self::Parts(parts) => parts,
        };
        let Some((first, last)) = span()?.map(RangeInclusive::into_inner) else {
            return Ok(Vec::new());
        };
        let at = |part: f64| {
            first
                .0
                .saturating_add(((last.0 - first.0) as f64 * part) as u64)
        };
        // A part leaves its end to the next one, so that adjacent parts share no sample.
        let end = |part: f64| match part {
            1.0.. => Some(last.0),
            _ => at(part).checked_sub(1),
        };
        let times = |part: &RangeInclusive<f64>| {
            Some(Timestamp(at(*part.start()))..=Timestamp(end(*part.end())?))
        };
        Ok(parts.iter().filter_map(times).collect())
    }
}

impl FromStr for TimeSelection {
    type Err = BadTime;

    fn from_str(text: &str) -> Result<Self, BadTime> {
        if text.contains('%') {
            let parts = text.split(',').map(part);
            return parts.collect::<Result<_, _>>().map(Self::Parts);
        }
        // Spaces separate stretches, but a lone stretch may have spaces around its comma.
        let stretches = match text.matches(',').count() {
            ..=1 => vec![text],
            _ => text.split_whitespace().collect(),
        };
        let stretches = stretches.into_iter().map(stretch);
        stretches.collect::<Result<_, _>>().map(Self::Clock)
    }
}

/// `START,END`, `START,`, `,END` or `START`.
fn stretch(text: &str) -> Result<RangeInclusive<Timestamp>, BadTime> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    let time = |text: &str, open: u64| match text.trim() {
        "" => Ok(Timestamp(open)),
        text => seconds(text).ok_or(BadTime::Form),
    };
    let range = time(start, 0)?..=time(end, u64::MAX)?;
    match (text.trim().is_empty(), range.is_empty()) {
        (true, _) => Err(BadTime::Form),
        (_, true) => Err(BadTime::Backwards),
        _ => Ok(range),
    }
}

/// Reads the digits themselves, since a float would round the nanoseconds of a long uptime.
fn seconds(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let nanoseconds = format!("{whole}{fraction:0<NANOSECOND_DIGITS$}").parse();
    let nanoseconds = nanoseconds.ok().map(Timestamp);
    nanoseconds.filter(|_| fraction.len() <= NANOSECOND_DIGITS)
}

/// `20%-50%`, or `10%/2` for the second tenth, or `10%` for the first.
fn part(text: &str) -> Result<RangeInclusive<f64>, BadTime> {
    let percent = |text: &str| {
        let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>();
        number.ok().filter(|it| *it >= 0.0).ok_or(BadTime::Form)
    };
    let (start, end) = match text.split_once('-') {
        Some((start, end)) => (percent(start)?, percent(end)?),
        None => {
            let (size, number) = text.split_once('/').unwrap_or((text, "1"));
            let number = number.trim().parse::<u32>().ok().filter(|it| *it != 0);
            let (size, number) = (percent(size)?, f64::from(number.ok_or(BadTime::Form)?));
            (size * (number - 1.0), size * number)
        }
    };
    match (end > 100.0, start > end) {
        (true, _) => Err(BadTime::OutsideRecording),
        (_, true) => Err(BadTime::Backwards),
        _ => Ok(start / 100.0..=end / 100.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The nanoseconds that `text` selects of a recording from 1000 to 2000.
    fn times(text: &str) -> Result<Vec<(u64, u64)>, BadTime> {
        let span = || Ok(Some(Timestamp(1000)..=Timestamp(2000)));
        let ranges = text.parse::<TimeSelection>()?.resolve(span)?;
        Ok(ranges.iter().map(|it| (it.start().0, it.end().0)).collect())
    }

    #[test]
    fn every_spelling_of_perf_is_read() {
        const SECOND: u64 = 1_000_000_000;
        for (text, expected) in [
            ("1.5,2", &[(3 * SECOND / 2, 2 * SECOND)][..]),
            (" 1 , 2\r", &[(SECOND, 2 * SECOND)]),
            (",.000000007", &[(0, 7)]),
            (
                "99999999.000000001,",
                &[(99_999_999 * SECOND + 1, u64::MAX)],
            ),
            ("0,1 2,3", &[(0, SECOND), (2 * SECOND, 3 * SECOND)]),
            ("10%/2", &[(1100, 1199)]),
            ("25%", &[(1000, 1249)]),
            ("0%-10%, 50%-100%", &[(1000, 1099), (1500, 2000)]),
        ] {
            assert_eq!(times(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_wrong_time_gets_its_reason() {
        for text in [
            "",
            "soon",
            "1,2,3",
            "1.0000000001,",
            "-1,2",
            "10%/0",
            "nan%",
            "1e99,",
        ] {
            assert_eq!(times(text), Err(BadTime::Form), "{text}");
        }
        assert_eq!(times("2,1"), Err(BadTime::Backwards));
        assert_eq!(times("20%-10%"), Err(BadTime::Backwards));
        assert_eq!(times("10%/11"), Err(BadTime::OutsideRecording));
    }
}
