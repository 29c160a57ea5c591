//! Reads the times of day and the ages that people type.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::values;

/// A date or a time, in UTC unless it has an offset, or a length of time before now.
pub(crate) fn moment(text: &str) -> Result<SystemTime> {
    refuse_capital_m(text)?;
    at(text, SystemTime::now().into()).map(Into::into).context(
        "write a date such as 2026-01-31, a time such as 2026-01-31T14:30 (UTC, unless it ends \
         in an offset), or a time ago such as 2h or 7d",
    )
}

/// A length of time that may be months. A wrong guess at its unit could delete data.
pub(crate) fn age(text: &str) -> Result<Duration> {
    refuse_capital_m(text)?;
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    ensure!(has_unit, "give it a unit, as in 14d");
    values::duration(text)
}

fn refuse_capital_m(text: &str) -> Result<()> {
    let mut units = text.split(|it: char| !it.is_alphabetic());
    ensure!(!units.any(|it| it == "M"), "write M as `months` or `min`");
    Ok(())
}

fn at(text: &str, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc();
    let text = text.trim().to_ascii_lowercase();
    match text.as_str() {
        "now" => return Some(now),
        "today" => return Some(midnight(now.date_naive())),
        "yesterday" => return Some(midnight(now.date_naive().pred_opt()?)),
        _ => {}
    }
    if let Some(seconds) = text.strip_prefix('@') {
        return DateTime::from_timestamp_micros((seconds.parse::<f64>().ok()? * 1e6) as i64);
    }
    if let Ok(length) = humantime::parse_duration(text.trim_end_matches("ago").trim()) {
        return now.checked_sub_signed(TimeDelta::from_std(length).ok()?);
    }
    let text = text.trim_end_matches("utc").trim_end_matches('z').trim();
    let text = text.replacen('t', " ", 1);
    let in_format = |format: &str| {
        let with_offset = DateTime::parse_from_str(&text, &format!("{format}%#z"));
        let without = || NaiveDateTime::parse_from_str(&text, format).map(|it| it.and_utc());
        with_offset.map(Into::into).or_else(|_| without()).ok()
    };
    let mut formats = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"].into_iter();
    (formats.find_map(in_format)).or_else(|| text.parse().ok().map(midnight))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_needs_a_unit_that_is_not_in_doubt() {
        assert_eq!(age("14D").unwrap(), Duration::from_secs(14 * 86_400));
        assert!(age("6 Months").unwrap() > Duration::from_secs(180 * 86_400));
        assert!(age("14").is_err() && age("6M").is_err() && moment("1M ago").is_err());
    }

    #[test]
    fn each_spelling_gives_its_time() {
        let now = "2026-01-31T14:30:00Z".parse().unwrap();
        for (texts, expected) in [
            (&["2026-01-31", " Today\r"][..], "2026-01-31T00:00:00Z"),
            (&["yesterday"], "2026-01-30T00:00:00Z"),
            (
                &[
                    "2h",
                    "2 Hours ago",
                    "2026-01-31 12:30",
                    "2026-01-31t12:30:00z",
                    "2026-01-31 12:30:00 UTC",
                    "2026-01-31T14:30+02:00",
                    "2026-01-31 12:30:00.000+00",
                    "@1769862600",
                ],
                "2026-01-31T12:30:00Z",
            ),
        ] {
            for text in texts {
                assert_eq!(at(text, now), expected.parse().ok(), "{text}");
            }
        }
        for wrong in ["", "5", "soon", "2026-02-30", "31/01/2026"] {
            assert_eq!(at(wrong, now), None, "{wrong}");
        }
    }
}
