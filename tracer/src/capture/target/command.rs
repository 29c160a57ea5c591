//! The command that a capture starts, watches and ends.

use std::io::{self, ErrorKind};
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::{SIGTERM, kill};
use tokio::io::unix::AsyncFd;
use tokio::time::timeout;

use crate::capture::readiness;
use crate::model::Pid;

/// How long a command gets to end by itself, after a Ctrl-C that reached it too.
const GRACE_AFTER_INTERRUPTION: Duration = Duration::from_millis(200);
const GRACE_AFTER_SIGTERM: Duration = Duration::from_secs(2);

/// A command that has been started.
pub(crate) struct RunningCommand {
    child: Child,
    /// A pidfd, which becomes readable when the command exits. It spares a SIGCHLD handler.
    exited: AsyncFd<OwnedFd>,
}

impl RunningCommand {
    /// Starts the command. The caller must have entered the capture's runtime.
    pub(crate) fn spawn(mut command: Command) -> Result<Self> {
        let spawned = command.spawn();
        let mut child = spawned.map_err(|error| explain_spawn_error(error, &command))?;
        match open_pidfd(&child).and_then(readiness::watch) {
            Ok(exited) => Ok(Self { child, exited }),
            Err(error) => {
                // A command that cannot be watched must not be left running.
                let _ = child.kill().and_then(|()| child.wait());
                Err(error).context("cannot watch the command: pidfd_open")
            }
        }
    }

    /// Waits for the command to exit.
    pub(crate) async fn exit(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status);
            }
            self.exited.readable().await?.clear_ready();
        }
    }

    /// Ends the command if it still runs. Returns its ID if it will not end.
    pub(crate) async fn end(mut self, was_interrupted: bool) -> Option<Pid> {
        let pid = Pid(self.child.id() as i32);
        let grace = GRACE_AFTER_INTERRUPTION * was_interrupted.into();
        if timeout(grace, self.exit()).await.is_ok() {
            return None;
        }
        // Until the command is reaped, its ID cannot belong to another process.
        let was_told = kill(nix::unistd::Pid::from_raw(pid.0), SIGTERM).is_ok();
        let has_ended = was_told && timeout(GRACE_AFTER_SIGTERM, self.exit()).await.is_ok();
        (!has_ended).then_some(pid)
    }
}

fn open_pidfd(child: &Child) -> io::Result<OwnedFd> {
    // SAFETY: this system call takes no pointers.
    let descriptor = unsafe { libc::syscall(libc::SYS_pidfd_open, child.id(), 0) };
    let descriptor = nix::errno::Errno::result(descriptor)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

fn explain_spawn_error(error: io::Error, command: &Command) -> anyhow::Error {
    let program = command.get_program();
    let was_searched = !program.as_encoded_bytes().contains(&b'/');
    let cause = match error.kind() {
        ErrorKind::NotFound if was_searched && std::env::var_os("SUDO_UID").is_some() => {
            anyhow!("it is not on the PATH that sudo sets: give its whole path")
        }
        _ => error.into(),
    };
    cause.context(format!("cannot run {}", program.display()))
}
