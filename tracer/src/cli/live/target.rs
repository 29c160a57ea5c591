//! The flags that say which tasks to trace.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use crate::capture::Target;
use crate::cli::args::values::{self, Ids};
use crate::model::{Pid, Tid};
use crate::pmu::Cpu;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Target (without one: COMMAND, or else the whole system)")]
pub(super) struct TargetArgs {
    /// These processes, with all their threads and the children they go on to have
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    pid: Vec<Ids>,
    /// These threads alone
    #[arg(short, long, value_name = "LIST", value_parser = values::ids)]
    tid: Vec<Ids>,
    /// Only threads or processes of this name
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    comm: Option<String>,
    /// Only tasks in or below this cgroup (v2)
    #[arg(short = 'G', long, value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Only on these CPUs, such as 0,4-7
    #[arg(short = 'C', long, value_name = "LIST", value_parser = values::cpus)]
    cpu: Option<BTreeSet<Cpu>>,
    /// The whole system, less tracer itself
    #[arg(short, long, visible_alias = "all-cpus", conflicts_with_all = ["pid", "tid"])]
    all: bool,
}

impl TargetArgs {
    /// As in perf, a command beside another target only says how long to trace.
    pub(super) fn target(&self, has_command: bool) -> Target {
        let lists_tasks = !self.pid.is_empty() || !self.tid.is_empty();
        let narrows = self.comm.is_some() || self.cgroup.is_some() || self.cpu.is_some();
        Target {
            command: has_command && !(self.all || lists_tasks || narrows),
            pids: Ids::all(&self.pid).map(Pid).collect(),
            tids: Ids::all(&self.tid).map(Tid).collect(),
            comm: self.comm.clone(),
            cgroup: self.cgroup.clone(),
            cpus: self.cpu.clone(),
        }
    }
}
