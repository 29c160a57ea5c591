//! The command to start, and whom it runs as.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd;

use crate::cli::invoker::OwnerArgs;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Command")]
pub struct CommandArgs {
    #[command(flatten)]
    pub sudo: OwnerArgs,
    /// The program to start and trace, with its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    words: Vec<OsString>,
}

impl CommandArgs {
    pub(super) fn is_given(&self) -> bool {
        !self.words.is_empty()
    }

    /// Call this before a capture is prepared: that raises a limit which the command must not get.
    pub fn command(&self) -> Result<Option<Command>> {
        let Some((program, arguments)) = self.words.split_first() else {
            return Ok(None);
        };
        let mut command = Command::new(program);
        command.args(arguments);
        let owner = self.sudo.owner();
        if let Some(account) = owner.as_ref().and_then(|owner| owner.account.as_ref()) {
            command
                .env("HOME", &account.dir)
                .env("USER", &account.name)
                .env("LOGNAME", &account.name);
        }
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let step_down = move || {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            if let Some(owner) = &owner {
                unistd::setgroups(&owner.groups)?;
                unistd::setgid(owner.gid)?;
                unistd::setuid(owner.uid)?;
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(step_down) };
        Ok(Some(command))
    }
}
