//! Interleaves the files of a recording. `perf record --threads` makes a folder of them: `data` with
//! the header, and `data.N` with the records that each of its threads wrote.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::budget::Budget;
use super::framing::Records;
use super::source::Source;
use crate::model::Timestamp;

/// The most files in one folder.
const MAX_PARTS: usize = 4096;

/// Always reads from the file that is furthest behind, which leaves the sorter little to do.
pub(super) struct Parts {
    pub current: Records,
    /// The other files, ordered by the time of their last record read. The counter breaks ties.
    waiting: BTreeMap<(Timestamp, u64), Records>,
    turns: u64,
    /// The bytes read from all files but the current one.
    read_elsewhere: u64,
    /// Whether any file that has ended did so within a record.
    pub ended_early: bool,
}

impl Parts {
    pub(super) fn new(current: Records, others: Vec<File>) -> Self {
        let others = others
            .into_iter()
            .map(|file| Records::new(Source::Plain(file), Budget::new(), 0, u64::MAX));
        let keys = (0..).map(|turn| (Timestamp(0), turn));
        let waiting: BTreeMap<_, _> = keys.zip(others).collect();
        Self {
            current,
            turns: waiting.len() as u64,
            waiting,
            read_elsewhere: 0,
            ended_early: false,
        }
    }

    pub(super) fn bytes_read(&self) -> u64 {
        self.read_elsewhere + self.current.position()
    }

    /// Notes that the current file has got as far as `time`.
    pub(super) fn reached(&mut self, time: Timestamp) {
        let oldest = self.waiting.first_key_value();
        if oldest.is_some_and(|(&(oldest, _), _)| oldest < time)
            && let Some(ahead) = self.switch()
        {
            self.waiting.insert((time, self.turns), ahead);
            self.turns += 1;
        }
    }

    /// Drops the current file, which has ended, and returns whether another takes its place.
    pub(super) fn end_current(&mut self) -> bool {
        self.ended_early |= self.current.ended_early();
        self.switch().is_some()
    }

    fn switch(&mut self) -> Option<Records> {
        let (_, next) = self.waiting.pop_first()?;
        self.read_elsewhere = self.bytes_read() - next.position();
        Some(std::mem::replace(&mut self.current, next))
    }
}

/// Opens a folder's `data`, and its `data.N`.
pub(super) fn open_folder(folder: &Path) -> Result<(File, Vec<File>)> {
    let open = |path: PathBuf| {
        File::open(&path).with_context(|| format!("cannot open {}", path.display()))
    };
    let header = folder.join("data");
    ensure!(
        header.is_file(),
        "{} is a folder, and not one that `perf record` made",
        folder.display()
    );
    let numbered = (0..).map(|number| folder.join(format!("data.{number}")));
    let paths = Vec::from_iter(
        numbered
            .take_while(|path| path.is_file())
            .take(MAX_PARTS + 1),
    );
    ensure!(
        paths.len() <= MAX_PARTS,
        "{} has more parts than the limit of {MAX_PARTS}",
        folder.display()
    );
    Ok((
        open(header)?,
        paths.into_iter().map(open).collect::<Result<_>>()?,
    ))
}
