//! Finds out what the machine offers, and turns a request into perf event attributes.
//!
//! Planning is a pure function of the request, a `Machine` read from sysfs, and the answers of a
//! `Trials`. A CPU's name decides nothing, so a PMU that tracer has never heard of works too.

mod branch_hardware;
mod branch_types;
mod event_spec;
mod hardware_plan;
mod lookahead_plan;
mod machine;
mod plan;
mod quirks;
mod registers;
mod request;
pub(crate) mod sys;
#[cfg(test)]
mod tests;
pub(crate) mod vdso;

pub(crate) use branch_hardware::{BranchHardware, Family, Missing};
pub use branch_types::BranchTypes;
pub use event_spec::EventSpec;
pub use machine::Cpu;
pub(crate) use machine::shows_kernel_addresses;
pub(crate) use machine::{CounterFields, Machine, Pmu, online_cpus, parse_cpu_list};
pub use plan::{Group, Plan, Stage};
pub(crate) use quirks::Quirk;
pub use registers::RegisterList;
pub(crate) use registers::{RegisterSet, offered_registers};
pub use request::{BranchRequest, CallGraph, Rate, Request};
pub(crate) use sys::{Kernel, Trials};
