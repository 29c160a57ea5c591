//! `tracer doctor`: says what this machine offers, and how to mend what it lacks.

use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::capture::{Capture, Options, StopHandle, Target, check_ebpf, check_privileges};
use crate::cli::output::plan::{Outline, print_lines};
use crate::model::{Arch, Event, Source};
use crate::pmu::{
    BranchHardware, BranchRequest, CounterFields, Kernel, Machine, Missing, Plan, Pmu, Quirk,
    RegisterSet, Request, Trials, offered_registers,
};

/// How long the trial capture waits for its first branch.
const TRIAL_TIME: Duration = Duration::from_secs(2);

/// Show what this machine offers, and which source `run` will use
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exits with 1 if `run --lbr` would not work.\n\nExamples:\n  sudo tracer doctor\n  sudo tracer doctor --json | jq .source"
)]
pub(crate) struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// All that `doctor` found. What could not be probed is left out.
#[derive(Serialize)]
struct Findings<'a> {
    ready: bool,
    kernel: String,
    privileges: Check,
    #[serde(skip_serializing_if = "Option::is_none")]
    ebpf: Option<Check>,
    pmus: Vec<PmuFindings<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch_hardware: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<Outline<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regs: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    user_regs: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capture: Option<Check>,
}

#[derive(Serialize)]
struct Check {
    ok: bool,
    /// What was found, or what is wrong and how to mend it.
    detail: String,
}

#[derive(Serialize)]
struct PmuFindings<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    family: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch_filters: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch_counters: Option<CounterFields>,
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let machine = Machine::detect()?;
    let privileges = Check::new(check_privileges());
    let request = Request {
        branches: Some(BranchRequest::default()),
        ..Request::default()
    };
    // Without privileges every trial is refused, which says nothing about the machine.
    let plan = privileges
        .ok
        .then(|| Plan::new(&request, &machine, &Kernel));
    let findings = Findings::new(privileges, &machine, plan.as_ref())?;
    if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&findings)?)?;
    } else {
        print_lines(&findings.lines())?;
    }
    Ok(if findings.ready {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Check {
    fn new(outcome: Result<impl ToString, impl std::fmt::Display>) -> Self {
        let ok = outcome.is_ok();
        Self {
            ok,
            detail: outcome.map_or_else(|error| format!("{error:#}"), |it| it.to_string()),
        }
    }

    fn line(&self) -> String {
        format!("{}: {}", if self.ok { "yes" } else { "no" }, self.detail)
    }
}

impl<'a> Findings<'a> {
    fn new(
        privileges: Check,
        machine: &'a Machine,
        planned: Option<&'a Result<Plan>>,
    ) -> Result<Self> {
        let (can_probe, cores) = (privileges.ok, machine.core_pmus());
        let plan = planned.and_then(|it| it.as_ref().ok());
        let ebpf = plan.map(|plan| Check::new(check_ebpf(plan).map(|()| "the programs load")));
        let capture = match planned {
            Some(Err(error)) => Some(Check::new(Err::<&str, _>(error))),
            _ => plan
                .filter(|_| ebpf.as_ref().is_some_and(|it| it.ok))
                .map(|it| Check::new(try_capture(it))),
        };
        let hardware = || {
            let all = BranchHardware::probe_all(machine, &Kernel).map_err(remedy)?;
            Ok::<_, String>(all[0].to_string())
        };
        let registers = |set| {
            plan.map(|plan| offered_registers(plan, set, machine, &Kernel))
                .unwrap_or_default()
        };
        let system = nix::sys::utsname::uname()?;
        Ok(Self {
            ready: capture.as_ref().is_some_and(|it| it.ok),
            kernel: format!(
                "Linux {} on {}",
                system.release().display(),
                system.machine().display()
            ),
            privileges,
            ebpf,
            branch_hardware: (can_probe || cores.is_empty()).then(|| Check::new(hardware())),
            pmus: cores
                .into_iter()
                .map(|pmu| PmuFindings::new(pmu, machine, can_probe))
                .collect(),
            source: plan.and_then(|plan| plan.info.source).map(Source::name),
            plan: plan.map(Outline::new),
            regs: registers(RegisterSet::Interrupt),
            user_regs: registers(RegisterSet::User),
            capture,
        })
    }

    fn lines(&self) -> Vec<(&'static str, String)> {
        let check = |check: &Option<Check>| check.as_ref().map_or("not probed".into(), Check::line);
        let mut lines = vec![
            ("kernel", self.kernel.clone()),
            ("privileges", self.privileges.line()),
            ("eBPF", check(&self.ebpf)),
        ];
        lines.extend(self.pmus.is_empty().then(|| ("PMU", "none".into())));
        lines.extend(self.pmus.iter().map(|pmu| ("PMU", pmu.line())));
        lines.push(("branch hardware", check(&self.branch_hardware)));
        lines.extend(self.plan.iter().flat_map(Outline::lines));
        let registers = [("--regs", &self.regs), ("--user-regs", &self.user_regs)].into_iter();
        lines.extend(
            registers
                .filter(|(_, names)| !names.is_empty())
                .map(|(flag, names)| (flag, names.join(" "))),
        );
        lines.push(("run --lbr works", check(&self.capture)));
        lines
    }
}

impl<'a> PmuFindings<'a> {
    fn new(pmu: &'a Pmu, machine: &Machine, can_probe: bool) -> Self {
        let hardware = can_probe
            .then(|| BranchHardware::probe(pmu, machine, &Kernel).ok())
            .flatten();
        Self {
            name: &pmu.name,
            model: pmu.model.as_deref(),
            family: hardware.as_ref().map(|it| it.family.name()),
            depth: pmu.depth,
            branch_filters: hardware.map(|it| it.accepts.to_string()),
            branch_counters: pmu.counters,
        }
    }

    fn line(&self) -> String {
        let facts = [
            Some(self.name.to_owned()),
            self.model.map(str::to_owned),
            self.family.map(str::to_owned),
            self.depth.map(|depth| format!("{depth} deep")),
            self.branch_counters
                .map(|it| format!("{} branch counters of {} bits", it.count, it.width)),
            self.branch_filters
                .as_ref()
                .map(|names| format!("takes -j {names}")),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}

/// Says what is missing, and how to get it.
fn remedy(missing: Missing) -> String {
    let remedy = match missing {
        _ if Arch::HOST == Arch::Arm64 => {
            "use bare metal with a CPU that has Arm's BRBE, and Linux 6.17 or later"
        }
        Missing::Pmu | Missing::Sampling => {
            "use bare metal, or a VM that passes the PMU and its LBR through"
        }
        Missing::BranchStack if Kernel.has_quirk(Quirk::BrsHasNoDriver) => {
            return format!(
                "{missing}; this CPU has AMD BRS, which needs a kernel built with \
                 CONFIG_PERF_EVENTS_AMD_BRS"
            );
        }
        Missing::BranchStack => "use bare metal with an Intel CPU, or with AMD Zen 3 or later",
    };
    format!("{missing}; for cycles and measured mispredictions, {remedy}")
}

/// Traces a busy shell, since an event may open and then never fire.
fn try_capture(plan: &Plan) -> Result<String> {
    let target = Target {
        command: true,
        ..Target::default()
    };
    let mut capture = Capture::prepare(
        plan,
        Options {
            target,
            duration: Some(TRIAL_TIME),
            ..Options::default()
        },
        StopHandle::default(),
    )?;
    let mut busy = Command::new("/bin/sh");
    busy.args(["-c", "while :; do :; done"]);
    capture.start(Some(busy))?;
    let has_branches =
        |event: &Event| matches!(event, Event::Sample(sample) if !sample.branches.is_empty());
    let found = std::iter::from_fn(|| capture.next_batch())
        .flatten()
        .any(|event| has_branches(&event));
    let counts = capture.finish()?.counts;
    ensure!(
        counts.kernel.seen > 0,
        "no samples came: {}",
        plan.info.why_no_samples()
    );
    ensure!(
        found,
        "samples came, but none had a branch: try --source lookahead"
    );
    let obstacle = counts.retraces.obstacle;
    let caveat = obstacle.map(|why| format!(", but vector registers stay unknown: {why}"));
    Ok(format!(
        "a trial capture gave branches{}",
        caveat.unwrap_or_default()
    ))
}
