//! A thread that answers questions about snapshots, with a symbolizer of its own.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::recent::Snapshot;
use crate::process::Symbolizer;

/// What a worker answers from.
pub(super) struct Mirror {
    pub snapshot: Arc<Snapshot>,
    pub symbolizer: Symbolizer,
}

/// A question or its answer.
pub(super) struct Letter<T> {
    /// Lets the view ignore the answer to a question that it no longer has.
    pub serial: u64,
    pub snapshot: Arc<Snapshot>,
    pub content: T,
}

pub(super) struct Answer<T> {
    pub letter: Letter<T>,
    pub took: Duration,
    /// Of files that could not be used. Untrusted.
    pub notices: Vec<String>,
}

/// The thread ends once this is dropped and its work is done. Nothing waits for that.
pub(super) struct Worker<Q, A> {
    questions: Sender<Letter<Q>>,
    answers: Receiver<Answer<A>>,
}

impl<Q: Send + 'static, A: Send + 'static> Worker<Q, A> {
    /// `start` runs on the new thread, and makes the function that answers.
    pub(super) fn spawn<F: FnMut(&Mirror, Q) -> A>(
        start: impl FnOnce() -> F + Send + 'static,
    ) -> Self {
        let (questions, asked) = mpsc::channel::<Letter<Q>>();
        let (answered, answers) = mpsc::channel();
        std::thread::spawn(move || {
            let (mut answer, mut mirror) = (start(), None);
            while let Ok(first) = asked.recv() {
                // A newer question replaces those before it.
                let (question, began) = (asked.try_iter().last().unwrap_or(first), Instant::now());
                let updated = Mirror::of(question.snapshot.clone(), mirror.take());
                let mirror = mirror.insert(updated);
                let letter = Letter {
                    serial: question.serial,
                    snapshot: question.snapshot,
                    content: answer(mirror, question.content),
                };
                let _ = answered.send(Answer {
                    letter,
                    took: began.elapsed(),
                    notices: mirror.symbolizer.take_notices(),
                });
            }
        });
        Self { questions, answers }
    }

    pub(super) fn ask(&self, question: Letter<Q>) {
        // The thread is gone only after a panic, which ends the program.
        let _ = self.questions.send(question);
    }

    pub(super) fn answer(&self) -> Option<Answer<A>> {
        self.answers.try_recv().ok()
    }
}

impl Mirror {
    /// It takes over what `previous` has read.
    fn of(snapshot: Arc<Snapshot>, previous: Option<Self>) -> Self {
        let mut symbolizer = match previous {
            Some(previous) if Arc::ptr_eq(&previous.snapshot, &snapshot) => return previous,
            Some(previous) if previous.symbolizer.binaries().next().is_some() => {
                previous.symbolizer
            }
            // Only a snapshot with binaries is sure to say where to look for them.
            _ => Symbolizer::new(snapshot.search.clone()),
        };
        symbolizer.mirror(&snapshot.profile.binaries);
        Self {
            snapshot,
            symbolizer,
        }
    }
}
