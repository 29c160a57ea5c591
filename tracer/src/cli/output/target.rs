//! Shows which tasks a capture would trace, for `--dry-run`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Display;

use serde::Serialize;

use crate::capture::Target;
use crate::pmu::Cpu;

#[derive(Serialize)]
pub(super) struct TargetOutline<'a> {
    /// No tasks are listed, so any is traced that passes `comm`, `cgroup` and `cpus`.
    all: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    command: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pids: Vec<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tids: Vec<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comm: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cpus: Vec<Cpu>,
    /// A command beside another target, which only says how long to trace.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    during: Vec<Cow<'a, str>>,
}

impl<'a> TargetOutline<'a> {
    pub(super) fn new(target: &'a Target, command: &'a [OsString]) -> Self {
        let words = Vec::from_iter(command.iter().map(|it| it.to_string_lossy()));
        let (command, during) = match target.command {
            true => (words, Vec::new()),
            false => (Vec::new(), words),
        };
        Self {
            all: !target.command && target.pids.is_empty() && target.tids.is_empty(),
            command,
            pids: target.pids.iter().map(|it| it.0).collect(),
            tids: target.tids.iter().map(|it| it.0).collect(),
            comm: target.comm.as_deref(),
            cgroup: target.cgroup.as_ref().map(|it| it.to_string_lossy()),
            cpus: target.cpus.iter().flatten().copied().collect(),
            during,
        }
    }

    /// Each fact with its label.
    pub(super) fn lines(&self) -> Vec<(&'static str, String)> {
        let facts = [
            (
                "target",
                self.all.then(|| "every task but tracer's own".into()),
            ),
            (
                "target",
                joined(&self.command, " ")
                    .map(|it| format!("the command `{it}`, and its children")),
            ),
            (
                "target",
                joined(&self.pids, ",").map(|it| format!("process {it}, and the children to come")),
            ),
            (
                "target",
                joined(&self.tids, ",").map(|it| format!("thread {it}")),
            ),
            (
                "only",
                self.comm
                    .map(|it| format!("threads or processes named `{it}`")),
            ),
            (
                "only",
                self.cgroup
                    .as_ref()
                    .map(|it| format!("in or below the cgroup {it}")),
            ),
            (
                "only",
                joined(&self.cpus, ",").map(|it| format!("on CPU {it}")),
            ),
            (
                "during",
                joined(&self.during, " ").map(|it| format!("the command `{it}`")),
            ),
        ];
        let known = facts.into_iter().filter_map(|it| Some((it.0, it.1?)));
        known.collect()
    }
}

fn joined(items: &[impl Display], separator: &str) -> Option<String> {
    let texts = Vec::from_iter(items.iter().map(ToString::to_string));
    (!texts.is_empty()).then(|| texts.join(separator))
}
