//! Shows how far the reading of recordings and stores has come.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::Notice;
use crate::cli::notice;
use crate::session::Listener;

/// Work that ends sooner than this shows no progress bar.
pub(crate) const PATIENCE: Duration = Duration::from_millis(300);

/// Bars on a terminal's stderr, one after the other. They are wiped when this is dropped.
pub(crate) struct Progress {
    of_recordings: ProgressBar,
    of_stores: ProgressBar,
}

impl Progress {
    pub(crate) fn new(recordings: &[&PathBuf]) -> Result<Self> {
        let len = |path: &&PathBuf| Some(path.metadata().ok().filter(|it| it.is_file())?.len());
        let total: Option<u64> = recordings.iter().map(len).sum();
        let template = match total {
            Some(_) => "reading {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "reading {spinner} {bytes}",
        };
        Ok(Self {
            of_recordings: hidden_bar(template, total)?,
            of_stores: hidden_bar("reading {wide_bar} {pos} of {len}, {eta} left", None)?,
        })
    }
}

impl Listener for Progress {
    /// Puts the notice on a line of its own, above the bar.
    fn tell(&self, told: Notice) {
        self.of_recordings
            .suspend(|| self.of_stores.suspend(|| notice(told)));
    }

    fn read_bytes(&self, done: u64) {
        advance(&self.of_recordings, done);
    }

    fn read_parts(&self, done: usize, all: usize) {
        if !self.of_recordings.is_finished() {
            self.of_recordings.finish_and_clear();
        }
        self.of_stores.set_length(all as u64);
        advance(&self.of_stores, done as u64);
    }
}

fn hidden_bar(template: &str, total: Option<u64>) -> Result<ProgressBar> {
    let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
    let bar = bar.with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

fn advance(bar: &ProgressBar, position: u64) {
    if bar.is_hidden() && bar.elapsed() > PATIENCE {
        bar.set_draw_target(ProgressDrawTarget::stderr());
    }
    bar.set_position(position);
}

/// Tells each notice at once, and shows no progress.
pub(crate) struct OnlyNotices;

impl Listener for OnlyNotices {
    fn tell(&self, told: Notice) {
        notice(told);
    }
}
