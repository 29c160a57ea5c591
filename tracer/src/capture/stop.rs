//! Ends a capture or a session from another thread or task.

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

/// Why a capture ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The command exited.
    Command(ExitStatus),
    /// The tasks that it was attached to are gone.
    TargetGone,
    /// [`StopHandle::interrupt`] asked for it, as the command line does on a signal.
    Interrupted,
    /// Its time was up, or the reader had had enough.
    Stopped,
}

/// Asks a capture or a session to end. Its clones all act on the same one.
#[derive(Clone, Debug, Default)]
pub struct StopHandle(Arc<watch::Sender<State>>);

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// The first request counts, and later ones change nothing.
    requested: Option<Ending>,
    draining_since: Option<Instant>,
}

impl StopHandle {
    /// Stops sampling, and sends SIGTERM to the command. The samples in the buffers still come.
    pub fn stop(&self) {
        self.request(Ending::Stopped);
    }

    /// Like [`Self::stop`], for a signal such as Ctrl-C that may have reached the command too. The
    /// command gets a moment to end by itself, and is not started if it has not been yet.
    pub fn interrupt(&self) {
        self.request(Ending::Interrupted);
    }

    /// Whether a stop or an interruption was asked for.
    pub(crate) fn is_requested(&self) -> bool {
        self.requested().is_some()
    }

    /// How long a capture that has ended its command has waited for its reader to take the last
    /// samples. A long time means that the reader is stuck.
    pub(crate) fn draining_for(&self) -> Option<Duration> {
        self.0.borrow().draining_since.map(|since| since.elapsed())
    }

    fn request(&self, ending: Ending) {
        self.0
            .send_modify(|state| state.requested = state.requested.or(Some(ending)));
    }

    pub(super) fn requested(&self) -> Option<Ending> {
        self.0.borrow().requested
    }

    pub(super) async fn wait(&self) -> Ending {
        let mut states = self.0.subscribe();
        let state = states.wait_for(|state| state.requested.is_some()).await;
        let requested = state.ok().and_then(|state| state.requested);
        requested.unwrap_or(Ending::Stopped)
    }

    pub(super) fn set_draining(&self, is_draining: bool) {
        self.0
            .send_modify(|state| state.draining_since = is_draining.then(Instant::now));
    }
}
