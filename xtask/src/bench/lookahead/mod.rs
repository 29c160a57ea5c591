//! Look-ahead: what its traces cost, and how far they reach.

mod cost;
mod reach;
pub mod slowdown;
pub mod startup;

use anyhow::{Context, Result};
use serde_json::Value;

use super::Bench;
pub use reach::{census, prepare};

pub fn run(bench: &Bench) -> Result<()> {
    cost::run(bench)?;
    reach::run(bench)
}

/// The summary with which `tracer run --json` ends.
fn summary(stderr: &str) -> Result<Value> {
    let line = stderr.lines().last().context("tracer gave no summary")?;
    Ok(serde_json::from_str(line)?)
}
