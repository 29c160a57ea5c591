//! What `run` and `top` share: their flags, and a capture whose samples are complete and filtered.

mod command;
mod sampling;
mod session;
mod signals;
mod summary;
mod target;

use std::time::Duration;

use anyhow::Result;

use super::args::filters::FilterArgs;
use super::args::values;
use crate::capture::Options;
use crate::pmu::Plan;
pub(super) use command::CommandArgs;
use sampling::SamplingArgs;
pub(super) use sampling::SourceChoice;
pub(super) use session::Live;
pub(super) use signals::Signals;
use target::TargetArgs;

#[derive(Debug, clap::Args)]
pub(super) struct LiveArgs {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    pub sampling: SamplingArgs,
    /// Stop after this long, such as 10s, 500ms or 2min
    #[arg(short, long, value_name = "TIME", value_parser = values::duration, help_heading = "Sampling")]
    duration: Option<Duration>,
    /// Stop after N samples
    #[arg(short = 'n', long, value_name = "N", value_parser = values::count, help_heading = "Sampling")]
    samples: Option<u64>,
    /// The ring buffer's size, such as 64M [default: 4M for each CPU]
    #[arg(long, value_name = "SIZE", value_parser = values::buffer_size, help_heading = "Sampling")]
    buffer_size: Option<u32>,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    pub command: CommandArgs,
}

impl LiveArgs {
    /// Checks the privileges and the target, and plans the events.
    pub(super) fn plan(&self) -> Result<Plan> {
        let request = self.sampling.request(&self.filters);
        Ok(crate::session::plan(&request, &self.options().target)?)
    }

    /// Makes the capture one of branches, with this rate and ring buffer unless the user chose others.
    pub(super) fn default_to_branches(&mut self, frequency: u64, buffer_size: u32) {
        self.sampling.default_to_branches(frequency);
        self.buffer_size.get_or_insert(buffer_size);
    }

    pub(super) fn options(&self) -> Options {
        Options {
            target: self.target.target(self.command.is_given()),
            buffer_size: self.buffer_size,
            duration: self.duration,
            lists_accesses: self.sampling.mem,
        }
    }
}
