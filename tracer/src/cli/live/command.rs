//! The command to start, and whom it runs as.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::cli::invoker::{Launcher, OwnerArgs};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Command")]
pub(crate) struct CommandArgs {
    #[command(flatten)]
    pub sudo: OwnerArgs,
    /// The program to start and trace, with its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

impl CommandArgs {
    pub(super) fn is_given(&self) -> bool {
        !self.words.is_empty()
    }

    /// Call this before a capture is prepared: that raises a limit which the command must not get.
    pub(crate) fn command(&self) -> Result<Option<Command>> {
        let Some((program, arguments)) = self.words.split_first() else {
            return Ok(None);
        };
        let mut command = Launcher::new(self.sudo.owner())?.command(program);
        command.args(arguments);
        Ok(Some(command))
    }
}
