//! The arguments that name recordings, which every command that reads them shares.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::cli::usage_error;
use crate::perfdata::looks_like_recording;
use crate::store::Store;

/// The recording that is read when none is named, as in perf.
const DEFAULT_INPUT: &str = "perf.data";

#[derive(Debug, clap::Args)]
pub(crate) struct Inputs {
    /// Recordings (which may be .gz or .zst) and stores, merged by build ID; - is standard input
    /// [default: perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Another way to name a FILE, as in perf
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
}

impl Inputs {
    /// The recordings that were named, each once, or else `perf.data`.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let (mut named, mut seen) = ([&self.input[..], &self.files].concat(), HashSet::new());
        named.retain(|it| it.canonicalize().map_or(true, |real| seen.insert(real)));
        match named {
            named if named.is_empty() => vec![DEFAULT_INPUT.into()],
            named => named,
        }
    }

    /// Like [`Self::paths`], but if the default is missing the error says to name a recording.
    pub(crate) fn existing_paths(&self) -> Result<Vec<PathBuf>> {
        ensure!(
            self.count() != 0 || Path::new(DEFAULT_INPUT).exists(),
            "there is no {DEFAULT_INPUT} in this folder: name a recording"
        );
        Ok(self.paths())
    }

    /// The recording, for a command that reads only one.
    pub(crate) fn only_path(&self) -> Result<PathBuf> {
        if self.count() > 1 {
            usage_error("this command reads one recording at a time");
        }
        Ok(self.existing_paths()?.remove(0))
    }

    /// Takes the last argument off as a function's name, unless it names a recording.
    ///
    /// A function may share its name with a file, as `main` often does, so the file's content decides.
    pub(crate) fn take_function(&mut self) -> Option<String> {
        let is_alone = self.count() == 1;
        let last = self.files.last()?;
        let name = last.to_str()?.to_owned();
        let is_pipe = last.exists() && !last.is_file() && !last.is_dir();
        // A lone argument like this is more likely a misspelled recording than a function.
        let is_misspelled =
            is_alone && (name.contains(".data") || !Path::new(DEFAULT_INPUT).exists());
        if name == "-"
            || is_pipe
            || is_misspelled
            || looks_like_recording(last)
            || Store::is_at(last)
        {
            return None;
        }
        self.files.pop().map(|_| name)
    }

    /// How many recordings were named.
    pub(crate) fn count(&self) -> usize {
        self.files.len() + self.input.len()
    }
}

/// Refuses any store among the inputs, for an answer that `needs` something of single samples.
pub(crate) fn refuse_stores(inputs: &[PathBuf], needs: &str) -> Result<()> {
    match inputs.iter().find(|it| Store::is_at(it)) {
        Some(name) => bail!(
            "{} is a store, which holds only sums, and this needs {needs}: record with \
             `tracer run -o FILE`",
            Store::open(name)?
        ),
        None => Ok(()),
    }
}
