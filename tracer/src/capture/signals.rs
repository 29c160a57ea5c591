//! The signals that a capture listens for.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

use super::snapshot::status_mask;

pub struct Signals {
    pub interruption: Interruption,
    pub child: Signal,
}

/// Any of the signals that ask a program to end.
pub struct Interruption(Vec<Signal>);

impl Signals {
    pub fn listen() -> Result<Self> {
        // Once it is handled, passing the file size limit is a failed write like any other.
        drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        let under_nohup = status_mask("SigIgn")? >> (libc::SIGHUP - 1) & 1 != 0;
        let kinds = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::quit(),
        ];
        let kinds = kinds
            .into_iter()
            .chain((!under_nohup).then(SignalKind::hangup));
        Ok(Self {
            interruption: Interruption(kinds.map(signal).collect::<Result<_, _>>()?),
            child: signal(SignalKind::child())?,
        })
    }

    /// Waits for a signal that is no echo of the first: `timeout` and `sudo` each send theirs twice.
    pub async fn insistence(&mut self) {
        let echoes = async {
            loop {
                self.interruption.next().await;
            }
        };
        let _ = timeout(Duration::from_secs(1), echoes).await;
        self.interruption.next().await;
    }
}

impl Interruption {
    /// Whether one has come already. It is then used up.
    pub async fn is_pending(&mut self) -> bool {
        // The runtime only hears of a signal when it waits.
        timeout(Duration::from_millis(1), self.next()).await.is_ok()
    }

    pub async fn next(&mut self) {
        poll_fn(|context| {
            match self
                .0
                .iter_mut()
                .any(|signal| signal.poll_recv(context).is_ready())
            {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }
}
