//! The flags that choose samples, which every command that reads recordings shares.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::labels::{self, Pairs};
use super::moments::moment;
use super::values::{self, Ids};
use crate::cli::usage_error;
use crate::model::{Pid, Tid};
use crate::pmu::Cpu;
use crate::session::{Filter, TimeSelection};

/// Whose samples to read. As with a live target, the others do not count as seen.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Samples")]
pub(crate) struct SampleArgs {
    /// Only these processes
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    pid: Vec<Ids>,

    /// Only these threads
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    tid: Vec<Ids>,

    /// Only threads or processes of this name; in a store, only processes
    #[arg(long, value_name = "NAME")]
    comm: Option<String>,

    /// Only on these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "LIST", value_parser = values::cpus)]
    cpu: Option<BTreeSet<Cpu>>,

    /// Only these events
    #[arg(short, long, value_name = "NAME")]
    event: Vec<String>,

    /// Only between these times, in seconds as `script` prints them; either may be left out. Or a
    /// part of each recording, such as 20%-50%, or 10%/2 for the second tenth
    #[arg(long, value_name = "START,END")]
    time: Option<TimeSelection>,

    /// Only from this time on: 2026-01-31 or 2026-01-31T14:30 in UTC, or a time ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<SystemTime>,

    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<SystemTime>,

    /// In a store, only this host, cgroup or label. Repeat a key to allow several values
    #[arg(long = "where", value_name = "KEY=VALUE", value_parser = labels::pairs)]
    conditions: Vec<Pairs>,
}

impl SampleArgs {
    /// Makes `filter` pass only these samples.
    pub(crate) fn narrow(&self, filter: &mut Filter) {
        filter.pids = Ids::all(&self.pid).map(Pid).collect();
        filter.tids = Ids::all(&self.tid).map(Tid).collect();
        filter.comm.clone_from(&self.comm);
        filter.cpus.clone_from(&self.cpu);
        filter.events.clone_from(&self.event);
        filter.time.clone_from(&self.time);
        (filter.since, filter.until) = (self.since, self.until);
        filter.conditions = Pairs::all(&self.conditions).collect();
        if self
            .since
            .zip(self.until)
            .is_some_and(|(since, until)| since >= until)
        {
            usage_error("--until must be later than --since");
        }
    }

    /// These flags with other conditions and times, where those are given.
    pub(crate) fn overridden(
        &self,
        conditions: &[Pairs],
        since: Option<SystemTime>,
        until: Option<SystemTime>,
    ) -> Self {
        Self {
            conditions: vec![Pairs::overriding(conditions, &self.conditions)],
            since: since.or(self.since),
            until: until.or(self.until),
            ..self.clone()
        }
    }
}
