//! Shows how far the reading of recordings has come.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::notice;
use crate::Notice;

/// Work that ends sooner than this shows no progress bar.
pub const PATIENCE: Duration = Duration::from_millis(300);

/// A bar on a terminal's stderr, which is wiped when it is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(files: &[PathBuf]) -> Result<Self> {
        let len = |path: &PathBuf| {
            path.metadata()
                .ok()
                .filter(|it| it.is_file())
                .map(|it| it.len())
        };
        let total: Option<u64> = files.iter().map(len).sum();
        let template = match total {
            Some(_) => "reading {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "reading {spinner} {bytes}",
        };
        Self::styled(template, total)
    }

    /// A bar for the files of a store.
    pub fn of_files() -> Result<Self> {
        Self::styled("reading {wide_bar} {pos} of {len}, {eta} left", None)
    }

    fn styled(template: &str, total: Option<u64>) -> Result<Self> {
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(ProgressStyle::with_template(template)?);
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }

    pub fn advance_to(&self, position: u64) {
        if self.0.is_hidden() && self.0.elapsed() > PATIENCE {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_position(position);
    }

    pub fn advance_within(&self, done: usize, all: usize) {
        self.0.set_length(all as u64);
        self.advance_to(done as u64);
    }

    /// Tells notices on lines of their own, above the bar.
    pub fn tell(&self, notices: &[Notice]) {
        if !notices.is_empty() {
            self.0.suspend(|| notices.iter().for_each(notice));
        }
    }
}
