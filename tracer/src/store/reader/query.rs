//! Which rows of a store are wanted.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, TimeDelta, Utc};

use super::names::Names;
use super::sums::{MAX_LISTED, Sums};
use crate::model::{is_task_name, names_event};
use crate::store::Store;
use crate::store::format::layout::{EscapedHost, WindowName};

/// A window lasts a day at most.
const DAY: TimeDelta = TimeDelta::days(1);

/// Selects windows by time and label. The default selects everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub(crate) struct Query {
    /// Only windows whose middle is at or after this time.
    pub since: Option<SystemTime>,
    /// Only windows whose middle is before this time.
    pub until: Option<SystemTime>,
    /// Keys and values. A row must have one of the values that are given for each key. A key is a
    /// label's, or one of [`Self::COLUMN_KEYS`].
    pub conditions: Vec<(String, String)>,
    /// If any, only these events.
    pub events: Vec<String>,
}

/// When a row's samples were taken.
pub(super) enum When {
    Window(Range<DateTime<Utc>>),
    /// An engine merged the windows that started on this day.
    Day(NaiveDate),
    Unknown,
}

impl When {
    pub(super) fn span(&self) -> Option<Range<DateTime<Utc>>> {
        match self {
            Self::Window(span) => Some(span.clone()),
            Self::Day(date) => {
                let start = date.and_time(NaiveTime::MIN).and_utc();
                Some(start..start.checked_add_signed(DAY)?)
            }
            Self::Unknown => None,
        }
    }
}

impl Query {
    /// The keys that stand for columns, and so cannot be labels. `cgroup` takes in those below it.
    pub(crate) const COLUMN_KEYS: [&str; 3] = ["host", "comm", "cgroup"];

    fn bounds(&self) -> Range<DateTime<Utc>> {
        let since = self.since.map_or(DateTime::<Utc>::MIN_UTC, Into::into);
        since..self.until.map_or(DateTime::<Utc>::MAX_UTC, Into::into)
    }

    fn may_select_start(&self, earliest: DateTime<Utc>, latest: DateTime<Utc>) -> bool {
        let bounds = self.bounds();
        earliest < bounds.end && bounds.start - latest < DAY
    }

    pub(super) fn may_select_day(&self, date: NaiveDate) -> bool {
        (When::Day(date).span()).is_some_and(|day| self.may_select_start(day.start, day.end))
    }

    pub(super) fn may_select(&self, window: &WindowName) -> bool {
        let is_its_host = |name: &str| EscapedHost::new(name).is_ok_and(|it| it == window.host);
        self.may_select_start(window.start, window.start) && self.allows("host", is_its_host)
    }

    /// How the names of the selected hosts' files start, unless every host is selected.
    pub(super) fn host_prefixes(&self) -> Option<Vec<String>> {
        let mut hosts = self
            .conditions
            .iter()
            .filter(|it| it.0 == "host")
            .peekable();
        hosts.peek()?;
        let escaped = hosts.filter_map(|it| EscapedHost::new(&it.1).ok());
        Some(escaped.map(|host| format!("{host}-")).collect())
    }

    fn allows(&self, key: &str, matches: impl Fn(&str) -> bool) -> bool {
        let mut wanted = self.conditions.iter().filter(|it| it.0 == key).peekable();
        wanted.peek().is_none() || wanted.any(|it| matches(&it.1))
    }

    /// Fails if the rows cannot tell.
    pub(super) fn selects_time(&self, when: &When) -> Result<bool> {
        let bounds = self.bounds();
        let Some(span) = when.span() else {
            ensure!(
                self.since.is_none() && self.until.is_none(),
                "its rows were merged without their times, so it cannot be selected by time"
            );
            return Ok(true);
        };
        let cuts = |time: DateTime<Utc>| span.start < time && time < span.end;
        if let (When::Day(date), true) = (when, cuts(bounds.start) || cuts(bounds.end)) {
            bail!("its rows were merged by day, so select whole days, such as {date}");
        }
        Ok(bounds.contains(&(span.start + (span.end - span.start) / 2)))
    }

    pub(super) fn selects_event(&self, name: &str) -> bool {
        self.events.is_empty() || self.events.iter().any(|it| names_event(it, name))
    }

    /// Whether a row that has this value for `key` is wanted, as far as that key decides.
    pub(super) fn selects_value(&self, key: &str, value: Option<&str>) -> bool {
        self.allows(key, |wanted| match (key, value) {
            (_, None) => false,
            ("comm", Some(name)) => is_task_name(wanted, name),
            ("cgroup", Some(path)) => {
                let wanted = wanted.strip_prefix("/sys/fs/cgroup").unwrap_or(wanted);
                let path = std::path::Path::new(path.trim_start_matches('/'));
                path.starts_with(wanted.trim_start_matches('/'))
            }
            (_, Some(value)) => value == wanted,
        })
    }

    /// Says what there is, for a query that matched no samples.
    pub(super) fn explain_no_match(&self, stores: &[Store], sums: &Sums, names: &Names) -> String {
        let stores = Vec::from_iter(stores.iter().map(Store::to_string)).join(", ");
        let mut terms = Vec::from_iter(self.conditions.iter().map(|(k, v)| format!("{k}={v}")));
        let show = |time| DateTime::<Utc>::to_rfc3339_opts(&time, SecondsFormat::Secs, true);
        terms.extend(self.since.map(|it| format!("since {}", show(it.into()))));
        terms.extend(self.until.map(|it| format!("until {}", show(it.into()))));
        terms.extend(self.events.iter().map(|it| format!("the event {it}")));
        if terms.is_empty() {
            return format!("{stores} has no samples");
        }
        let mut clauses = vec![format!("nothing in {stores} matches {}", terms.join(", "))];
        for (key, values) in &sums.seen.0 {
            let mut listed = Vec::from_iter(values.iter().take(MAX_LISTED).map(String::as_str));
            listed.extend((values.len() > MAX_LISTED).then_some("..."));
            clauses.push(format!("{key} is one of {}", listed.join(", ")));
        }
        let events = BTreeSet::from_iter(names.samplings.iter().map(|it| &*it.event));
        if !self.events.is_empty() && !events.is_empty() {
            clauses.push(format!("it has {}", Vec::from_iter(events).join(", ")));
        }
        clauses.join("; ")
    }
}
