//! The user behind `sudo`, for whom commands run and files are made.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::unistd::{self, Gid, Uid};

use super::account::Account;
use crate::binary::Audience;

/// The flag that says whom to work for under sudo.
#[derive(Debug, clap::Args)]
pub(super) struct OwnerArgs {
    /// Under sudo, make files and run any command as root, not as the user who called sudo
    #[arg(long)]
    keep_root: bool,
}

impl OwnerArgs {
    /// The user that commands run as and that files belong to, if not this process's.
    pub(super) fn owner(&self) -> Option<Invoker> {
        Invoker::from_sudo().filter(|_| !self.keep_root)
    }
}

/// The user who called sudo.
#[derive(Clone, Debug)]
pub(super) struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
    /// Their entry in the user database, if they have one.
    account: Option<Account>,
}

impl Invoker {
    /// The user who made this process root through sudo, if one did.
    pub(super) fn from_sudo() -> Option<Self> {
        static FOUND: OnceLock<Option<Invoker>> = OnceLock::new();
        FOUND.get_or_init(Self::look_up).clone()
    }

    fn look_up() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        let (uid, gid) = (
            Uid::from_raw(id("SUDO_UID")?),
            Gid::from_raw(id("SUDO_GID")?),
        );
        if !unistd::geteuid().is_root() || uid.is_root() {
            return None;
        }
        let account = Account::of(uid);
        let mut groups = vec![gid];
        groups.extend(
            account
                .iter()
                .flat_map(|it| &it.groups)
                .filter(|it| **it != gid),
        );
        Some(Self {
            uid,
            gid,
            groups,
            account,
        })
    }

    /// Gives an open file to this user.
    pub(super) fn adopt(&self, file: &std::fs::File) -> anyhow::Result<()> {
        unistd::fchown(file, Some(self.uid), Some(self.gid))
            .with_context(|| format!("cannot give the file to user {}", self.uid))
    }
}

/// Who gets the files that are made for `owner`, or else for this process.
pub(super) fn audience_of(owner: Option<&Invoker>) -> Audience {
    owner.map_or(Audience::Trusted, |owner| Audience::User {
        uid: owner.uid.as_raw(),
        groups: owner.groups.iter().map(|it| it.as_raw()).collect(),
    })
}

/// The home folder of `owner`, or else that of this process.
pub(super) fn home_of(owner: Option<&Invoker>) -> Option<PathBuf> {
    let listed = owner.and_then(|it| Some(it.account.as_ref()?.home.clone()));
    listed.filter(|it| it.is_dir()).or_else(std::env::home_dir)
}

/// Starts programs as the user would have, with their IDs and their limit on open files.
pub(super) struct Launcher {
    pub owner: Option<Invoker>,
    open_files: (rlim_t, rlim_t),
}

impl Launcher {
    /// Call this before tracer raises its own limit.
    pub(super) fn new(owner: Option<Invoker>) -> anyhow::Result<Self> {
        let open_files = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(Self { owner, open_files })
    }

    pub(super) fn command(&self, program: &OsStr) -> Command {
        self.as_user(Command::new(program))
    }

    /// What `command` has been told to do before `exec` still has tracer's privileges.
    pub(super) fn as_user(&self, mut command: Command) -> Command {
        let (owner, (soft, hard)) = (self.owner.clone(), self.open_files);
        if let Some(account) = owner.as_ref().and_then(|owner| owner.account.as_ref()) {
            command
                .env("HOME", &account.home)
                .env("USER", &account.name)
                .env("LOGNAME", &account.name);
        }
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
        command
    }
}

impl crate::optimize::User for Launcher {
    fn command(&self, program: &OsStr) -> Command {
        Self::command(self, program)
    }

    fn share(&self, file: &std::fs::File) -> std::io::Result<()> {
        let adopted = self.owner.iter().try_for_each(|owner| owner.adopt(file));
        adopted.map_err(std::io::Error::other)
    }
}
