//! The real binary on real kernels, with a test PMU that plays scripted branches.
//!
//! These run inside the guests of `cargo xtask test guest`. They prove tracer's side of the kernel's
//! interface, and nothing about any CPU.

mod call_stacks;
mod classifier;
mod counters;
mod drivers;
mod filters;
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
