//! What became of a capture's samples, and what the user can do about it.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use tracer_common::lookahead::StopReason;

use crate::Notice;
use crate::analysis::Trust;
use crate::capture::{Ending, Outcome};
use crate::cli::{json_notice, notice};
use crate::model::{EventInfo, Quantity, Source};
use crate::session::Counts;
use crate::store::AgentTotals;

/// If this many samples all have empty branch stacks, the hardware is not recording branches.
const SAMPLES_THAT_NEED_BRANCHES: u64 = 20;

/// The user is told why there were no retraces if more than one trace in this many needed one.
const RETRACE_WARNING_RATIO: u64 = 20;

/// How a capture went.
pub(crate) struct Summary {
    event: Arc<EventInfo>,
    outcome: Outcome,
    counts: Counts,
    trust: Trust,
    notices: Vec<Notice>,
    windows: Option<AgentTotals>,
}

/// The summary as JSON.
#[derive(serde::Serialize)]
struct Totals<'a> {
    #[serde(flatten)]
    counts: Counts,
    filtered_in_kernel: u64,
    branches_filtered_in_kernel: u64,
    lost_to_contention: u64,
    lost_records: u64,
    ring_bytes: u64,
    duration_ns: u128,
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'static str>,
    /// Look-ahead traces, by why they ended.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    stops: BTreeMap<&'static str, u64>,
    /// Look-ahead traces that a retrace made longer.
    #[serde(skip_serializing_if = "Option::is_none")]
    retraced: Option<u64>,
    trust: &'a Trust,
    #[serde(skip_serializing_if = "Option::is_none")]
    windows: Option<AgentTotals>,
}

impl Summary {
    pub(super) fn new(
        event: Arc<EventInfo>,
        outcome: Outcome,
        counts: Counts,
        trust: Trust,
        notices: Vec<Notice>,
    ) -> Self {
        Self {
            event,
            outcome,
            counts,
            trust,
            notices,
            windows: None,
        }
    }

    /// Adds what became of an agent's windows to the JSON.
    pub(crate) fn with_windows(self, windows: AgentTotals) -> Self {
        let windows = Some(windows);
        Self { windows, ..self }
    }

    /// The command's status, as a shell gives it, if the command's exit ended the capture.
    pub(crate) fn exit_code(&self) -> ExitCode {
        match self.outcome.ending {
            Ending::Command(status) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                code.map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8))
            }
            _ => ExitCode::SUCCESS,
        }
    }

    /// The exit status when the reader of our output has gone. A command that shares the pipe may
    /// have died of SIGPIPE, which is then no failure.
    pub(crate) fn unread_exit_code(&self) -> ExitCode {
        match self.exit_code() {
            code if code == ExitCode::from(128 + libc::SIGPIPE as u8) => ExitCode::SUCCESS,
            code => code,
        }
    }

    /// Writes the warnings and then the counts to stderr.
    pub(crate) fn print(&self, json: bool) -> Result<()> {
        self.notices.iter().for_each(notice);
        self.warnings().iter().for_each(notice);
        if json {
            return Ok(json_notice(&self.totals())?);
        }
        self.why_traces_ended().inspect(|line| notice(line));
        self.trust.lines().iter().for_each(notice);
        let seconds = self.outcome.duration.as_secs_f64();
        notice(format_args!("{} in {seconds:.2} s", self.counts));
        Ok(())
    }

    fn stops(&self) -> impl Iterator<Item = (StopReason, u64)> {
        let stops = StopReason::ALL
            .into_iter()
            .zip(self.outcome.counts.kernel.stops);
        stops.filter(|(_, count)| *count > 0)
    }

    fn totals(&self) -> Totals<'_> {
        let counts = &self.outcome.counts;
        Totals {
            counts: self.counts,
            filtered_in_kernel: counts.kernel.filtered,
            branches_filtered_in_kernel: counts.kernel.branches_filtered,
            lost_to_contention: counts.kernel.lost_to_contention,
            lost_records: counts.lost_records,
            ring_bytes: counts.ring_bytes,
            duration_ns: self.outcome.duration.as_nanos(),
            event: &self.event.name,
            source: self.event.source.map(Source::name),
            stops: self
                .stops()
                .map(|(reason, count)| (reason.name(), count))
                .collect(),
            retraced: (self.event.source == Some(Source::Lookahead))
                .then_some(counts.retraces.lengthened),
            trust: &self.trust,
            windows: self.windows,
        }
    }

    /// Why there were no retraces, if many traces would have needed one.
    fn why_not_retraced(&self) -> Option<String> {
        let obstacle = self.outcome.counts.retraces.obstacle.as_ref()?;
        let lacking = self.stops().filter(|(reason, _)| reason.lacked_a_value());
        let lacking: u64 = lacking.map(|(_, count)| count).sum();
        (lacking * RETRACE_WARNING_RATIO > self.stops().map(|(_, count)| count).sum())
            .then(|| format!("traces that began amid vector code ended early: {obstacle}"))
    }

    fn why_traces_ended(&self) -> Option<String> {
        let mut stops: Vec<_> = self.stops().collect();
        stops.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let total = stops.iter().map(|(_, count)| *count as f64).sum::<f64>();
        let share = |(reason, count): &(StopReason, u64)| {
            format!(
                "{:.1}% {}",
                100.0 * *count as f64 / total,
                reason.describe()
            )
        };
        let shares: Vec<_> = stops.iter().map(share).collect();
        (!shares.is_empty()).then(|| format!("why traces ended: {}", shares.join(", ")))
    }

    fn warnings(&self) -> Vec<String> {
        let (counts, totals) = (&self.outcome.counts, self.counts);
        let contended = counts.kernel.lost_to_contention;
        let (lost, throttled) = (totals.lost - contended, totals.throttled);
        let (unfollowed, unreadable) = (counts.kernel.unfollowed, counts.unreadable_processes);
        let stacks_are_empty = self.event.source == Some(Source::Hardware)
            && totals.samples >= SAMPLES_THAT_NEED_BRANCHES
            && totals.branches == 0;
        let warnings = [
            (
                totals.seen == 0,
                format!("no samples came: {}", self.event.why_no_samples()),
            ),
            (
                stacks_are_empty,
                "every branch stack was empty, as in VMs that hide the LBR: try --source lookahead"
                    .into(),
            ),
            (
                lost > 0,
                format!(
                    "the buffer was full and {} lost: raise --buffer-size, or lower -F",
                    Quantity(lost, "sample").with_verb("was", "were")
                ),
            ),
            (
                contended > 0,
                format!(
                    "{contended} samples were lost because other CPUs were writing to the buffer: lower -F, or trace fewer CPUs with -C"
                ),
            ),
            (
                throttled > 0,
                format!(
                    "the kernel throttled sampling {}: lower -F, or raise -c",
                    Quantity(throttled, "time")
                ),
            ),
            (
                unfollowed > 0,
                format!(
                    "{} not traced, since too many ran at once",
                    Quantity(unfollowed, "new process").with_verb("was", "were")
                ),
            ),
            (
                unreadable > 0,
                format!(
                    "the mappings of {} are unreadable: that needs root or CAP_SYS_PTRACE",
                    Quantity(unreadable as u64, "process")
                ),
            ),
        ];
        warnings
            .into_iter()
            .filter_map(|(applies, warning)| applies.then_some(warning))
            .chain(self.why_not_retraced())
            .chain(
                self.outcome
                    .survivor
                    .map(|pid| format!("the command still runs after SIGTERM, as process {pid}")),
            )
            .collect()
    }
}
