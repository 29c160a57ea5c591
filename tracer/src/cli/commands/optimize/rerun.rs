//! Runs the workload again for `--compare`, with the original and with the result.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::substitute::substitute;
use crate::cli::invoker::Launcher;
use crate::cli::live::Signals;
use crate::cli::notice;
use crate::optimize;

/// A command that can be run again, with either the original or the optimized program.
pub(super) struct Rerun<'a> {
    words: &'a [OsString],
    runs: usize,
    /// Standard input and where it stood at first, if it is a file.
    input: Option<(File, u64)>,
}

impl<'a> Rerun<'a> {
    /// Call this before the command first runs and reads its input.
    pub(super) fn new(words: &'a [OsString], original: &Path, runs: usize) -> Result<Self> {
        let mut trial = Command::new("/proc/self/exe");
        substitute(&mut trial, original, &[original.into()])?;
        trial.arg("--version").output().context(
            "--compare cannot make a mount namespace, to put the result in the original's place: \
             run tracer with sudo",
        )?;
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = input.metadata()?.file_type();
        if kind.is_fifo() {
            notice("a pipe cannot be read twice, so the compared runs get no input; use < FILE");
        }
        let start = input.stream_position().ok().filter(|_| kind.is_file());
        Ok(Self {
            words,
            runs,
            input: start.map(|start| (input, start)),
        })
    }

    /// Prints the speed-up. It is an error if the two programs disagree. `places` are the paths
    /// from which the command loads the binary.
    pub(super) fn compare(
        &self,
        [original, optimized]: [&Path; 2],
        places: &[PathBuf],
        launcher: &Launcher,
        signals: &Signals,
    ) -> Result<()> {
        ensure!(
            !places.is_empty(),
            "--compare cannot put the result in the place of the binary that ran, since that file is gone \
             or in a container"
        );
        let command = |program: &Path| {
            ensure!(!signals.has_come(), "interrupted");
            let mut command = Command::new(&self.words[0]);
            command.args(&self.words[1..]).stdin(self.rewound_input()?);
            substitute(&mut command, program, places)?;
            Ok(launcher.as_user(command))
        };
        let runs = self.runs;
        notice(format_args!("running each program {runs} times"));
        let compared = optimize::compare(runs, &|| command(original), &|| command(optimized));
        ensure!(!signals.has_come(), "interrupted");
        let compared = compared?;
        if !compared.status.success() {
            notice(format_args!("every run ended with {}", compared.status));
        }
        let agreement = match compared.outputs_agree {
            true => "status and output agree",
            false => "the status agrees; the original's output varies, so none was compared",
        };
        writeln!(
            io::stdout(),
            "{}\n{:.3} s before and {:.3} s after, over {runs} runs of each; {agreement}",
            compared.speedup,
            compared.original_seconds,
            compared.optimized_seconds
        )?;
        Ok(())
    }

    fn rewound_input(&self) -> io::Result<Stdio> {
        let Some((file, start)) = &self.input else {
            return Ok(Stdio::null());
        };
        let mut file = file.try_clone()?;
        file.seek(SeekFrom::Start(*start))?;
        Ok(file.into())
    }
}
