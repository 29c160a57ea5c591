//! Shows a plan, for `run --dry-run` and `doctor`.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

use super::target::TargetOutline;
use crate::abi::attr::AttrFlags;
use crate::analysis::Hex;
use crate::capture::Target;
use crate::model::{Quantity, Source};
use crate::pmu::{BranchTypes, Cpu, Group, Kernel, Plan};

/// The parts of a plan that are shown to the user.
#[derive(Serialize)]
pub(crate) struct Outline<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    retraces: Option<bool>,
    event: &'a str,
    #[serde(flatten)]
    rate: Rate,
    pmus: Vec<PmuOutline<'a>>,
    filters: Vec<Filter<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    counters: &'a [String],
    transport: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    caveats: Vec<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Rate {
    Frequency(u64),
    Period(u64),
}

#[derive(Serialize)]
struct PmuOutline<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<Vec<Cpu>>,
    #[serde(rename = "type")]
    type_: u32,
    config: Hex,
    precise: u8,
    #[serde(skip_serializing_if = "String::is_empty")]
    branch_filter: String,
}

#[derive(Serialize)]
struct Filter<'a> {
    filter: &'a str,
    stage: &'static str,
}

impl<'a> PmuOutline<'a> {
    fn new(group: &'a Group) -> Self {
        Self {
            name: &group.pmu,
            cpus: group
                .cpus
                .as_ref()
                .map(|cpus| cpus.iter().copied().collect()),
            type_: group.leader.type_,
            config: Hex(group.leader.config),
            precise: group.leader.precise_ip(),
            branch_filter: BranchTypes(group.leader.branch_sample_type).to_string(),
        }
    }

    fn line(&self) -> String {
        let mut line = format!(
            "{}: type {}, config {:#x}",
            self.name, self.type_, self.config.0
        );
        if self.precise > 0 {
            line += &format!(", precise {}", self.precise);
        }
        if !self.branch_filter.is_empty() {
            line += &format!(", branches {}", self.branch_filter);
        }
        if let Some(cpus) = &self.cpus {
            let cpus: Vec<_> = cpus.iter().map(Cpu::to_string).collect();
            line += &format!(", on CPUs {}", cpus.join(","));
        }
        line
    }
}

impl<'a> Outline<'a> {
    pub(crate) fn new(plan: &'a Plan) -> Self {
        let attr = &plan.recorded;
        let filter = |(filter, stage): &'a (String, crate::pmu::Stage)| Filter {
            filter,
            stage: stage.name(),
        };
        Self {
            source: plan.info.source.map(Source::name),
            reason: plan.reason.as_deref(),
            depth: plan.info.source.map(|_| plan.depth),
            retraces: (plan.info.source == Some(Source::Lookahead)).then_some(plan.retraces),
            event: &plan.info.name,
            rate: match attr.flags.contains(AttrFlags::FREQ) {
                true => Rate::Frequency(attr.sample_period),
                false => Rate::Period(attr.sample_period),
            },
            pmus: plan.groups.iter().map(PmuOutline::new).collect(),
            filters: plan.filters.iter().map(filter).collect(),
            counters: plan.info.counters.as_ref().map_or(&[], |it| &it.events),
            transport: if plan.pass_through {
                "perf buffer"
            } else {
                "BPF ring buffer"
            },
            caveats: plan.caveats(&Kernel),
        }
    }

    /// Each fact with its label.
    pub(crate) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        if let (Some(source), Some(reason), Some(depth)) = (self.source, self.reason, self.depth) {
            lines.push(("source", format!("{source} ({reason})")));
            lines.push(("depth", Quantity(depth.into(), "branch").to_string()));
        }
        lines.extend(self.retraces.map(|retraces| match retraces {
            true => (
                "vector registers",
                "read by preempting a thread that needs them".into(),
            ),
            false => ("vector registers", "unknown".into()),
        }));
        lines.push(match self.rate {
            Rate::Frequency(hertz) => ("event", format!("{}, {hertz} times a second", self.event)),
            Rate::Period(period) => (
                "event",
                format!("{}, with a period of {period}", self.event),
            ),
        });
        lines.extend(self.pmus.iter().map(|pmu| ("opens", pmu.line())));
        lines.extend(
            self.filters
                .iter()
                .map(|it| ("filter", format!("{} in {}", it.filter, it.stage))),
        );
        lines.extend(self.counters.iter().map(|event| ("counter", event.clone())));
        lines.push(("transport", self.transport.into()));
        lines.extend(self.caveats.iter().map(|it| ("caveat", (*it).into())));
        lines
    }
}

/// `command` is the one that would be started, if any.
pub(crate) fn print(plan: &Plan, target: &Target, command: &[OsString], json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct DryRun<'a> {
        target: TargetOutline<'a>,
        #[serde(flatten)]
        plan: Outline<'a>,
    }
    let (target, plan) = (TargetOutline::new(target, command), Outline::new(plan));
    if json {
        let line = serde_json::to_string(&DryRun { target, plan })?;
        return Ok(writeln!(io::stdout(), "{line}")?);
    }
    Ok(print_lines(&[target.lines(), plan.lines()].concat())?)
}

/// Prints facts in a column beside their labels.
pub(crate) fn print_lines(lines: &[(&str, String)]) -> io::Result<()> {
    let width = lines
        .iter()
        .map(|(label, _)| label.len())
        .max()
        .unwrap_or(0);
    let mut out = io::stdout().lock();
    lines.iter().try_for_each(|(label, fact)| {
        writeln!(out, "{label:width$}  {}", crate::model::Printable(fact))
    })
}
