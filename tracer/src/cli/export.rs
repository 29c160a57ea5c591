//! `tracer export`.

use std::process::ExitCode;

/// Not built yet.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn main(_: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`export` is not built yet")
}
