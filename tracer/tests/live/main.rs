//! The built binary on this machine's kernel, tracing programs that the tests start.

#![cfg(target_arch = "x86_64")]

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_arch = "x86_64")]
mod accesses;
mod branches;
mod crowds;
#[cfg(target_arch = "x86_64")]
mod detours;
mod endings;
mod library;
mod load;
mod lookahead;
mod lost_records;
mod manual;
mod neighbours;
mod recording;
mod refusals;
mod stage;
mod stop_reasons;
mod targets;
mod user_stacks;
mod users;
