//! The real binary on real kernels, with a test PMU that plays scripted branches.
//!
//! These run inside the guests of `cargo xtask test guest`. They prove tracer's side of the kernel's
//! interface, and nothing about any CPU.
//!
//! A test writes a script of branch stacks to the PMU. A task named `player` gets each of them once,
//! in order, filtered and stripped as the personality would, and no other sample. So the test knows
//! the whole output in advance. Every other task gets one fixed stack.
//!
//! ```text
//! let _pmu = rig::pmu("intel");
//! let stack = [branch("call", 0x1000, 0x2000)];
//! let live = rig::record("--lbr", &Script::of(&[stack]));
//! assert_eq!(stacks(&live.json_lines()), [stack]);
//! ```
//!
//! `rig::record` also checks that the recording prints as the capture did. Each start of tracer takes
//! seconds under emulation, so put many cases in one script.

mod agent;
mod call_stacks;
mod classifier;
mod counters;
mod drivers;
mod filters;
mod hazards;
mod kernel;
mod lookahead;
mod modes;
mod outcomes;
mod planning;
mod player;
mod real_time;
mod registers;
mod replay;
mod rig;
mod script;
#[path = "../support/mod.rs"]
mod support;
mod targets;
