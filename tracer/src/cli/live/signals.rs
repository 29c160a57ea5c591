//! Turns the signals that ask a program to end into a stop of its session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use procfs::process::Process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::capture::StopHandle;

/// `timeout` and `sudo` each send their signal twice. One that comes this soon is such an echo.
const ECHO_TIME: Duration = Duration::from_secs(1);

/// Listens for the rest of the program's life.
pub(crate) struct Signals {
    listener: signal_hook::iterator::Handle,
    has_come: Arc<AtomicBool>,
}

impl Signals {
    /// The first signal interrupts the session. If its output is stuck, another ends the process.
    pub(crate) fn listen(stop: StopHandle) -> Result<Self> {
        // With a handler, a write past the file size limit fails like any other write.
        flag::register(SIGXFSZ, Arc::default())?;
        let status = Process::myself().and_then(|process| process.status());
        let status = status.context("cannot read /proc/self/status: mount /proc")?;
        let under_nohup = status.sigign >> (SIGHUP - 1) & 1 != 0;
        let mut endings = vec![SIGINT, SIGTERM, SIGQUIT];
        endings.extend((!under_nohup).then_some(SIGHUP));

        let has_come = Arc::<AtomicBool>::default();
        for &signal in &endings {
            flag::register(signal, Arc::clone(&has_come))?;
        }
        let mut signals = signal_hook::iterator::Signals::new(endings)?;
        let listener = signals.handle();
        std::thread::Builder::new().spawn(move || {
            for _ in signals.forever() {
                if stop.draining_for().is_some_and(|time| time > ECHO_TIME) {
                    // The main thread is stuck in a write, and only ending the process frees it.
                    std::process::exit(1);
                }
                stop.interrupt();
            }
        })?;
        Ok(Self { listener, has_come })
    }

    /// From now on a signal ends nothing, and only shows in [`Self::has_come`].
    pub(crate) fn only_note(&self) {
        self.listener.close();
        self.has_come.store(false, Ordering::Relaxed);
    }

    /// Whether a signal has come. This is true at once, while the session hears a moment later.
    pub(crate) fn has_come(&self) -> bool {
        self.has_come.load(Ordering::Relaxed)
    }
}
