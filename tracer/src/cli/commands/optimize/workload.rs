//! The work that a program is optimized for: which program does it, and how to run it again.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};

use super::output::is_same_file;
use crate::cli::invoker::Launcher;
use crate::cli::live::Signals;
use crate::cli::notice;
use crate::optimize::{self, Job, find_on_path};
use crate::session::Filter;

pub(super) enum Workload {
    /// A command or, if that is empty, the running tasks that the filter names.
    Live {
        command: Vec<OsString>,
        filter: Box<Filter>,
    },
    Recordings(Vec<PathBuf>),
}

impl Workload {
    /// The job for the program that does the work, if that is known before any sample is read.
    pub(super) fn job_for_program(
        &self,
        new_job: impl Fn(&Path) -> Result<Job>,
    ) -> Result<Option<Job>> {
        let Self::Live { command, filter } = self else {
            return Ok(None);
        };
        let Some(name) = command.first() else {
            let ids = filter.pids.iter().map(|it| it.0);
            let id = ids.chain(filter.tids.iter().map(|it| it.0)).next();
            return id.map(|id| new_job(&program_of(id)?)).transpose();
        };
        let program = find_on_path(name).filter(|path| path.exists());
        let program = program
            .with_context(|| format!("cannot find {}: give its whole path", name.display()))?;
        new_job(&program).map(Some).map_err(|error| {
            anyhow!(
                "{error:#} (if the work is in another program or library, name it with --binary)"
            )
        })
    }
}

fn program_of(id: i32) -> Result<PathBuf> {
    let link = PathBuf::from(format!("/proc/{id}/exe"));
    let path = fs::read_link(&link).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("there is no process {id}"),
        _ => anyhow!("cannot see the program of process {id}: {error}; run tracer with sudo"),
    })?;
    ensure!(
        is_same_file(&link, &path),
        "process {id} runs {}, which has been replaced or is in a container: give a copy of it \
         with --binary",
        path.display()
    );
    Ok(path)
}

/// A command that can be run again, with either the original or the optimized program.
pub(super) struct Rerun<'a> {
    words: &'a [OsString],
    /// Which of the words names the program.
    position: usize,
    runs: usize,
    /// Standard input and where it stood at first, if it is a file.
    input: Option<(File, u64)>,
}

impl<'a> Rerun<'a> {
    /// Call this before the command first runs and reads its input.
    pub(super) fn new(words: &'a [OsString], job: &Job, runs: usize) -> Result<Self> {
        let binary = &job.binary().path;
        let names_binary =
            |word: &OsString| find_on_path(word).is_some_and(|path| is_same_file(&path, binary));
        let position = words.iter().position(names_binary).with_context(|| {
            format!(
                "--compare cannot put the result in the place of {}, since the command does not \
                 name it",
                binary.display()
            )
        })?;
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = input.metadata()?.file_type();
        if kind.is_fifo() {
            notice("a pipe cannot be read twice, so the compared runs get no input; use < FILE");
        }
        let start = input.stream_position().ok().filter(|_| kind.is_file());
        Ok(Self {
            words,
            position,
            runs,
            input: start.map(|start| (input, start)),
        })
    }

    /// Prints the speed-up. It is an error if the two programs disagree.
    pub(super) fn compare(
        &self,
        optimized: &Path,
        launcher: &Launcher,
        signals: &Signals,
    ) -> Result<()> {
        let command = |program: &OsString| {
            ensure!(!signals.has_come(), "interrupted");
            let mut words = self.words.to_vec();
            words[self.position].clone_from(program);
            let mut command = launcher.command(&words[0]);
            // A program may print its name, or act by it.
            command.arg0(&self.words[0]).args(&words[1..]);
            command.stdin(self.rewound_input()?);
            Ok(command)
        };
        let (runs, optimized) = (self.runs, std::path::absolute(optimized)?.into());
        notice(format_args!("running each program {runs} times"));
        let original = || command(&self.words[self.position]);
        let compared = optimize::compare(runs, &original, &|| command(&optimized));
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
