//! The inputs of `tracer diff`, and the flags that select for one side only.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::cli::args::labels::{self, Pairs};
use crate::cli::args::moments::moment;
use crate::cli::args::selection::SampleArgs;
use crate::cli::usage_error;

#[derive(Debug, clap::Args)]
pub(super) struct SideArgs {
    /// The recording or store from before the change
    old: PathBuf,
    /// The one from after it [default: OLD, with another selection]
    new: Option<PathBuf>,
    /// Like --where, for the old side only
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::pairs, help_heading = "Sides")]
    old_where: Vec<Pairs>,
    /// Like --where, for the new side only
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::pairs, help_heading = "Sides")]
    new_where: Vec<Pairs>,
    /// The old side starts at this time
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = "Sides")]
    old_since: Option<SystemTime>,
    /// The old side ends at this time
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = "Sides")]
    old_until: Option<SystemTime>,
    /// The new side starts at this time
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = "Sides")]
    new_since: Option<SystemTime>,
    /// The new side ends at this time
    #[arg(long, value_name = "TIME", value_parser = moment, help_heading = "Sides")]
    new_until: Option<SystemTime>,
}

impl SideArgs {
    /// The old input and the new one.
    pub(super) fn paths(&self) -> [PathBuf; 2] {
        let times = [
            self.old_since,
            self.old_until,
            self.new_since,
            self.new_until,
        ];
        let has_conditions = !self.old_where.is_empty() || !self.new_where.is_empty();
        if self.new.is_none() && !has_conditions && times.iter().all(Option::is_none) {
            usage_error(
                "name a second input, or select two sides with --old-where and --new-where",
            );
        }
        let paths = [&self.old, self.new.as_ref().unwrap_or(&self.old)];
        if paths.iter().all(|it| *it == Path::new("-")) {
            usage_error("standard input can be read only once");
        }
        paths.map(PathBuf::clone)
    }

    /// The samples of the old side and of the new one, given what both have in common.
    pub(super) fn samples(&self, both: &SampleArgs) -> [SampleArgs; 2] {
        [
            both.overridden(&self.old_where, self.old_since, self.old_until),
            both.overridden(&self.new_where, self.new_since, self.new_until),
        ]
    }
}
