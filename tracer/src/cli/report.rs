//! `tracer report`.

use std::process::ExitCode;

/// Not built yet.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn main(_: Args) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`report` is not built yet")
}
