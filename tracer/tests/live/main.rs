//! The built binary on this machine's kernel, tracing programs that the tests start.

#[path = "../support/mod.rs"]
mod support;

mod accesses;
mod branches;
mod crowds;
mod detours;
mod endings;
mod kernel;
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
