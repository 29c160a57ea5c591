//! Which samples and branches of a recording are wanted.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::TimeSelection;
use crate::Error;
use crate::model::{
    EventInfo, Pid, Sample, Selection, Source, StackKind, Task, Tid, is_task_name, names_event,
};
use crate::pmu::Cpu;
use crate::process::Symbolizer;
use crate::refine::FilterTarget;

/// Chooses samples by their task, CPU, event and time, and then branches within those. The default
/// keeps everything.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// If these or `tids` are given, only the samples of these processes and those threads.
    pub pids: Vec<Pid>,
    /// See `pids`.
    pub tids: Vec<Tid>,
    /// Only threads or processes of this name.
    pub comm: Option<String>,
    /// Only samples on these CPUs.
    pub cpus: Option<BTreeSet<Cpu>>,
    /// If any, only these events. `cycles` names both `cycles:u` and `cpu_core/cycles/`.
    pub events: Vec<String>,
    /// Only samples taken at these times.
    pub time: Option<TimeSelection>,
    /// Only samples taken at or after this time of day.
    pub since: Option<SystemTime>,
    /// Only samples taken before this time of day.
    pub until: Option<SystemTime>,
    /// The keys and values that a store's rows must have. A recording has none, so it is refused.
    pub conditions: Vec<(String, String)>,
    /// The branches to keep. A sample that is left with none is filtered out.
    pub branches: Selection,
    /// Whether `branches` goes by each branch, or by where a sample landed.
    pub(crate) target: FilterTarget,
    /// Refuse a recording whose branch hardware was not in call-stack mode.
    pub needs_call_stack_mode: bool,
}

impl Filter {
    /// Keeps these branches, of any sample.
    pub(crate) fn of_branches(branches: Selection) -> Self {
        Self {
            branches,
            ..Self::default()
        }
    }

    /// Whether the samples of `event` are wanted.
    pub(crate) fn has_event(&self, event: &EventInfo) -> bool {
        let mut names = self.events.iter();
        self.events.is_empty() || names.any(|name| names_event(name, &event.name))
    }

    /// Whether `sample` is of the wanted tasks and CPUs.
    pub(super) fn has_origin(&self, sample: &Sample, symbolizer: &Symbolizer) -> bool {
        let is_listed = |task: Task| self.pids.contains(&task.pid) || self.tids.contains(&task.tid);
        let lists_tasks = !self.pids.is_empty() || !self.tids.is_empty();
        let is_named = |wanted: &String| {
            let tasks = sample.task.into_iter();
            let tasks = tasks.flat_map(|task| [task, Task::leader(task.pid)]);
            let mut names = tasks.filter_map(|task| symbolizer.comm(task));
            names.any(|name| is_task_name(wanted, name))
        };
        let is_on = |cpus: &BTreeSet<Cpu>| sample.cpu.is_some_and(|cpu| cpus.contains(&Cpu(cpu)));
        (!lists_tasks || sample.task.is_some_and(is_listed))
            && self.comm.as_ref().is_none_or(is_named)
            && self.cpus.as_ref().is_none_or(is_on)
    }

    /// Refuses to ask about what a recording of these events cannot hold.
    pub(super) fn check(&self, recording: &str, events: &[Arc<EventInfo>]) -> Result<(), Error> {
        let events = Vec::from_iter(events.iter().filter(|event| self.has_event(event)));
        let comes_from = |source| events.iter().any(|event| event.source == Some(source));
        let (filter, recording) = (self.branches.filter, recording.to_owned());
        let needs_hardware = self.branches.needs_hardware();
        let has_call_stack_mode = events.iter().any(|it| it.stack == StackKind::CallStack);
        if !self.conditions.is_empty() {
            Err(Error::NoLabels { recording })
        } else if events.is_empty() {
            // No sample of this recording will reach the branch filter.
            Ok(())
        } else if self.target.needs_branches(&filter)
            && events.iter().all(|event| event.source.is_none())
        {
            Err(Error::NoBranches { recording })
        } else if needs_hardware && !comes_from(Source::Hardware) {
            Err(Error::NeedsHardware { recording })
        } else if self.needs_call_stack_mode && !has_call_stack_mode {
            Err(Error::NotCallStackMode { recording })
        } else {
            Ok(())
        }
    }
}
