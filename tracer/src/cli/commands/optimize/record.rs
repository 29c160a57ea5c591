//! Records the workload of `tracer optimize` straight into a profile.

use std::ffi::OsString;

use anyhow::{Result, ensure};

use super::Args;
use super::spare::{Spare, Tee};
use crate::binary::Search;
use crate::capture::{Ending, Options, Target};
use crate::cli::commands::export_extras::Extras;
use crate::cli::invoker::Launcher;
use crate::cli::live::Signals;
use crate::cli::loading::Loaded;
use crate::cli::output::progress::OnlyNotices;
use crate::cli::{limits, notice};
use crate::model::Source;
use crate::optimize::{Job, Sampling};
use crate::pmu::Rate;
use crate::session::{Filter, Profiler, Session};

impl Args {
    /// Ctrl-C ends the recording, and what has been recorded is used.
    pub(super) fn record(
        &self,
        job: &Job,
        (command, filter): (&[OsString], &Filter),
        search: Search,
        launcher: &Launcher,
        extras: &mut Extras,
    ) -> Result<(Loaded, Signals, Spare)> {
        let options = Options {
            target: Target {
                command: !self.command.is_empty(),
                pids: filter.pids.clone(),
                tids: filter.tids.clone(),
                comm: filter.comm.clone(),
                cpus: filter.cpus.clone(),
                cgroup: None,
            },
            duration: self.duration,
            ..Options::default()
        };
        let sampling = Sampling {
            event: filter.events.first().map(|it| it.parse()).transpose()?,
            rate: self.freq.map(Rate::Frequency),
            source: self.source.and_then(|choice| choice.source()),
        };
        let mut plan = sampling.plan(job, &options.target)?;
        // The plan would give the reason that its source was asked for, which the user did not do.
        plan.reason = None;
        let command = command.split_first().map(|(program, arguments)| {
            let mut command = launcher.command(program);
            command.args(arguments);
            command
        });
        let source = plan.info.source.map_or("call stacks", |it| it.name());
        let announcement = format!("recording on {} ({source})", plan.info.name);
        let uses_hardware = plan.info.source == Some(Source::Hardware);
        let attr = plan.recorded;
        let session = Session::live(plan, options, command);
        limits::raise_open_files()?;
        let signals = Signals::listen(session.stop_handle())?;
        let session = session.search(search).bulk(true).open()?;
        let mut spare = Spare::start(&self.output, attr, &session, launcher.owner.as_ref())?;
        match self.command.is_empty() && self.duration.is_none() {
            true => notice(format_args!("{announcement}, until Ctrl-C")),
            false => notice(announcement),
        }
        let mut both = Tee(extras, &mut spare);
        let loaded = match Profiler::new(session, self.aggregator()).run(&mut both, &OnlyNotices) {
            Ok(loaded) => loaded,
            Err(error) => return Err(spare.keep_after(error.into(), None)),
        };
        let finished = &loaded.finished;
        if let Some(outcome) = &finished.capture {
            if let Ending::Command(status) = outcome.ending
                && !status.success()
                && !signals.has_come()
            {
                notice(format_args!(
                    "the command ended with {status}, so the profile may not be of its usual work"
                ));
            }
            if let Some(pid) = outcome.survivor {
                notice(format_args!(
                    "the command outlived SIGTERM, as process {pid}"
                ));
            }
        }
        ensure!(
            finished.counts.samples > 0,
            "no samples came: give the program a workload that keeps it busy for some seconds"
        );
        ensure!(
            !uses_hardware || finished.counts.branches > 0,
            "every branch stack was empty, as in VMs that hide the LBR: try --source lookahead"
        );
        Ok((Loaded::new(loaded), signals, spare))
    }
}
