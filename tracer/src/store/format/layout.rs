//! Where a store keeps each file.
//!
//! ```text
//! TABLE/date=2026-01-31/HOST-20260131T120000.000000Z.parquet
//! binaries/ID/elf
//! holds/build_id=ID/HOLDER
//! leases/HOST/
//! ```
//!
//! In `HOST`, an unsafe byte is `~` and two hex digits. A file without a build ID has a key that starts
//! with `stamp-`. The kernel, the vDSO and the rows of the first release have no digest. Where the
//! kernel's offsets count from `_stext` and not from `_text`, its path ends in `_stext`.
//!
//! `names` and `exports` have a line for each function: its offset and size in hex, a letter for its
//! binding, and its name. `kallsyms` lacks the address at which the kernel is loaded. No binary is ever
//! replaced, and one is removed only if its folder has the file `removable`.

use std::fmt::{self, Write};

use anyhow::{Result, ensure};
use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};

pub(crate) const BINARIES: &str = "binaries";
pub(crate) const HOLDS: &str = "holds";
pub(crate) const LEASES: &str = "leases";
pub(crate) const EXTENSION: &str = ".parquet";
/// A binary's file has this and a host's name after its own name, while that host removes it.
pub(crate) const SET_ASIDE: char = '@';

const START_FORMAT: &str = "%Y%m%dT%H%M%S%.6fZ";
/// A file's name has room for this many bytes of an escaped host name.
const MAX_HOST_LEN: usize = 200;

/// One of the folders of Parquet files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Branches,
    Ranges,
    Samples,
    Windows,
}

impl Table {
    /// The order of writing. A window counts once its file in [`Self::Windows`] is there, so that
    /// one is written last and removed first.
    pub(crate) const ALL: [Self; 4] = [Self::Branches, Self::Ranges, Self::Samples, Self::Windows];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Branches => "branches",
            Self::Ranges => "ranges",
            Self::Samples => "samples",
            Self::Windows => "windows",
        }
    }
}

/// A host's name as the start of a file's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EscapedHost(String);

impl EscapedHost {
    /// Writes each unsafe byte as `~` and two hex digits. SQL engines give `%` a meaning of their
    /// own, and pass over a file whose name starts with `.` or `_`.
    pub(crate) fn new(host: &str) -> Result<Self> {
        let mut escaped = String::new();
        for (index, byte) in host.bytes().enumerate() {
            match byte.is_ascii_alphanumeric() || index != 0 && b"._-".contains(&byte) {
                true => escaped.push(byte.into()),
                false => write!(escaped, "~{byte:02X}")?,
            }
        }
        ensure!(
            (1..=MAX_HOST_LEN).contains(&escaped.len()),
            "a host's name must take 1 to {MAX_HOST_LEN} bytes in a file's name"
        );
        Ok(Self(escaped))
    }

    /// For a name that is escaped already.
    pub(crate) fn from_file_name(name: &str) -> Self {
        Self(name.into())
    }
}

impl fmt::Display for EscapedHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What the four files of one window are called. It displays as their name without the extension.
/// Names sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WindowName {
    pub start: DateTime<Utc>,
    pub host: EscapedHost,
}

impl WindowName {
    /// `None` for a file that an agent did not name, such as one from an SQL engine.
    pub(crate) fn parse(file_name: &str) -> Option<Self> {
        Self::from_stem(file_name.strip_suffix(EXTENSION)?)
    }

    pub(crate) fn from_stem(stem: &str) -> Option<Self> {
        let (host, start) = stem.rsplit_once('-')?;
        let start = NaiveDateTime::parse_from_str(start, START_FORMAT).ok()?;
        Some(Self {
            start: start.and_utc(),
            host: EscapedHost(host.into()),
        })
    }

    pub(crate) fn folder(&self, table: Table) -> String {
        format!("{}/date={}", table.name(), self.start.date_naive())
    }

    pub(crate) fn path(&self, table: Table) -> String {
        format!("{}/{self}{EXTENSION}", self.folder(table))
    }
}

impl fmt::Display for WindowName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.host, self.start.format(START_FORMAT))
    }
}

/// The day of a folder such as `date=2026-01-31`.
pub(crate) fn date_of(folder_name: &str) -> Option<NaiveDate> {
    folder_name.strip_prefix("date=")?.parse().ok()
}

/// `id` stands for a binary, and `name` is one of its files, such as `elf` or `debug`.
pub(crate) fn binary_path(id: &str, name: &str) -> String {
    format!("{BINARIES}/{id}/{name}")
}

pub(crate) fn binary_folder(id: &str) -> String {
    format!("{BINARIES}/{id}")
}

/// Any file in this folder keeps the binary. An engine gives a partition such a name.
pub(crate) fn holds_on(id: &str) -> String {
    format!("{HOLDS}/build_id={id}")
}

pub(crate) fn leases_of(host: &EscapedHost) -> String {
    format!("{LEASES}/{host}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_host_gives_one_plain_file_name_that_reads_back() {
        let start = DateTime::from_timestamp_micros(1_769_860_800_000_042).unwrap();
        for (host, escaped) in [
            ("web-1.example", "web-1.example"),
            ("../x/y", "~2E.~2Fx~2Fy"),
            ("_café 50%", "~5Fcaf~C3~A9~2050~25"),
        ] {
            let host = EscapedHost::new(host).unwrap();
            let name = WindowName { start, host };
            let file = format!("{escaped}-20260131T120000.000042Z.parquet");
            assert_eq!(
                name.path(Table::Ranges),
                format!("ranges/date=2026-01-31/{file}")
            );
            assert_eq!(WindowName::parse(&file), Some(name));
        }
        assert!(EscapedHost::new("").is_err() && EscapedHost::new(&"é".repeat(40)).is_err());
        assert_eq!(WindowName::parse("part-00000-c000.snappy.parquet"), None);
    }
}
