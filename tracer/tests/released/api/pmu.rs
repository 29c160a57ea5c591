//! `tracer::pmu` as it was released.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;

use nix::errno::Errno;
use serde::Serialize;
use tracer::abi::attr::{Attr, BranchSampleType};
use tracer::model::{Arch, EventInfo, Selection, Source};
use tracer::pmu::{
    BranchHardware, BranchRequest, BranchTypes, CallGraph, CounterFields, Cpu, EventSpec, Family,
    Group, Kernel, Machine, Missing, Plan, Pmu, Rate, RegisterList, RegisterSet, Request, Stage,
    Trials, offered_registers, online_cpus, parse_cpu_list,
};
use tracer_common::filter::BranchFilter;

fn free_functions() {
    let _: fn(&Plan, RegisterSet, &Machine, &dyn Trials) -> Vec<String> = offered_registers;
    let _: fn() -> anyhow::Result<BTreeSet<Cpu>> = online_cpus;
    let _: fn(&str) -> anyhow::Result<BTreeSet<Cpu>> = parse_cpu_list;
}

fn branch_hardware<'a>() {
    all_fields!(BranchHardware<'a> {
        pmu: &'a Pmu,
        family: Family,
        event: EventSpec,
        accepts: BranchTypes,
    });
    implements!(BranchHardware<'a>: Clone, Debug, Display, Send, Sync);
    let _: fn(&'a Machine, &dyn Trials) -> Result<Vec<BranchHardware<'a>>, Missing> =
        BranchHardware::probe_all;
    let _: fn(&'a Pmu, &Machine, &dyn Trials) -> Result<BranchHardware<'a>, Missing> =
        BranchHardware::probe;
}

fn branch_request() {
    all_fields!(BranchRequest {
        source: Option<Source>,
        depth: Option<u32>,
        types: BranchTypes,
        selection: Selection,
        counters: Vec<EventSpec>,
        no_retrace: bool,
    });
    implements!(BranchRequest: Clone, Debug, Default, Send, Sync);
}

fn branch_types() {
    let _: fn(BranchSampleType) -> BranchTypes = BranchTypes;
    implements!(BranchTypes:
        Clone, Copy, Debug, Default, PartialEq, Eq, FromStr<Err = anyhow::Error>, Display, Send,
        Sync,
    );
    let _: fn(BranchTypes) -> BranchFilter = BranchTypes::filter;
    fn names(this: BranchTypes) -> impl Iterator<Item = (&'static str, BranchSampleType)> {
        BranchTypes::names(this)
    }
}

fn call_graph() {
    all_variants!(CallGraph {
        FramePointers,
        Dwarf(u32),
        Lbr,
    });
    implements!(CallGraph:
        Clone, Copy, Debug, PartialEq, Eq, FromStr<Err = anyhow::Error>, Send, Sync,
    );
}

fn counter_fields() {
    all_fields!(CounterFields {
        count: u32,
        width: u32,
    });
    implements!(CounterFields: Clone, Copy, Debug, PartialEq, Eq, Serialize, Send, Sync);
}

fn cpu() {
    let _: fn(u32) -> Cpu = Cpu;
    implements!(Cpu:
        Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display,
        Send, Sync,
    );
}

fn event_spec() {
    implements!(EventSpec:
        Clone, Debug, PartialEq, Eq, FromStr<Err = anyhow::Error>, Display, Send, Sync,
    );
    let _: fn(&str) -> anyhow::Result<Vec<EventSpec>> = EventSpec::parse_list;
    let _: fn(&EventSpec, Option<&Pmu>, &Machine) -> anyhow::Result<Attr> = EventSpec::attr;
}

fn family() {
    all_variants!(Family {
        IntelLbr,
        AmdLbrV2,
        AmdBrs,
        ArmBrbe,
        Unknown,
    });
    implements!(Family: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    const fn name(this: Family) -> &'static str {
        Family::name(this)
    }
}

fn group() {
    all_fields!(Group {
        pmu: String,
        cpus: Option<BTreeSet<Cpu>>,
        leader: Attr,
        members: Vec<Attr>,
    });
    implements!(Group: Clone, Debug, Send, Sync);
    let _: fn(&Group, Cpu) -> bool = Group::serves;
}

fn kernel() {
    let _: Kernel = Kernel;
    implements!(Kernel: Clone, Copy, Debug, Trials, Send, Sync);
}

fn machine() {
    all_fields!(Machine {
        arch: Arch,
        cpus: BTreeSet<Cpu>,
        pmus: Vec<Pmu>,
        max_frequency: u64,
        paranoid: i32,
    });
    implements!(Machine: Clone, Debug, Send, Sync);
    let _: fn() -> anyhow::Result<Machine> = Machine::detect;
    let _: fn(&Machine) -> Vec<&Pmu> = Machine::core_pmus;
    let _: fn(&Machine) -> Vec<&Pmu> = Machine::all_core_pmus;
    let _: fn(&Machine, Option<&Pmu>) -> Option<Cpu> = Machine::first_cpu;
}

fn missing() {
    all_variants!(Missing {
        Pmu,
        Sampling,
        BranchStack,
    });
    implements!(Missing: Clone, Copy, Debug, PartialEq, Eq, Display, Send, Sync);
}

fn plan() {
    all_fields!(Plan {
        groups: Vec<Group>,
        info: EventInfo,
        recorded: Attr,
        depth: u32,
        reason: Option<String>,
        software: Selection,
        filters: Vec<(String, Stage)>,
        pass_through: bool,
        retraces: bool,
    });
    implements!(Plan: Clone, Debug, Send, Sync);
    let _: fn(&Request, &Machine, &dyn Trials) -> anyhow::Result<Plan> = Plan::new;
    let _: fn(&mut Plan, &Machine) = Plan::follow_cpus;
}

fn pmu() {
    all_fields!(Pmu {
        name: String,
        type_: u32,
        cpus: Option<BTreeSet<Cpu>>,
        model: Option<String>,
        depth: Option<u32>,
        counters: Option<CounterFields>,
        formats: BTreeMap<String, String>,
        events: BTreeMap<String, String>,
    });
    implements!(Pmu: Clone, Debug, Default, Send, Sync);
}

fn rate() {
    all_variants!(Rate {
        Frequency(u64),
        Period(u64),
    });
    implements!(Rate: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn register_list() {
    all_variants!(RegisterList {
        All,
        Named(Vec<String>),
    });
    implements!(RegisterList:
        Clone, Debug, PartialEq, Eq, FromStr<Err = anyhow::Error>, Send, Sync,
    );
}

fn register_set() {
    all_variants!(RegisterSet { Interrupt, User });
    implements!(RegisterSet: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn request() {
    all_fields!(Request {
        event: Option<EventSpec>,
        rate: Option<Rate>,
        branches: Option<BranchRequest>,
        regs: Option<RegisterList>,
        user_regs: Option<RegisterList>,
        call_graph: Option<CallGraph>,
    });
    implements!(Request: Clone, Debug, Default, Send, Sync);
}

fn stage() {
    all_variants!(Stage {
        Hardware,
        Ebpf,
        UserSpace,
    });
    implements!(Stage: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
    const fn name(this: Stage) -> &'static str {
        Stage::name(this)
    }
}

fn trials() {
    struct Implementor;
    impl Trials for Implementor {
        fn open(&self, _: &Attr, _: &[Attr], _: Cpu) -> Result<(), Errno> {
            unreachable!()
        }
    }
    let _: fn(&Implementor, &Attr, &[Attr], Cpu) -> Result<(), Errno> = Implementor::open;
    let _: &dyn Trials = &Implementor;
}
