//! Serves the terminal from a thread of its own, so that keys work whatever the capture is doing.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use ratatui::crossterm::event::Event;

use super::{Screen, SharedView, Top};

/// How long the thread waits for a key before it looks for new rows.
const POLL: Duration = Duration::from_millis(25);

/// A view that is on the screen. Dropping it gives the terminal back.
pub(crate) struct Console {
    thread: Option<JoinHandle<io::Result<()>>>,
    is_closing: Arc<AtomicBool>,
    is_interrupted: Arc<AtomicBool>,
}

impl Top {
    /// Shows the view and hands it the keys, in place of [`Self::draw`] and [`Self::press`].
    pub(crate) fn show(&self, screen: Screen) -> io::Result<Console> {
        let is_closing = Arc::<AtomicBool>::default();
        let is_interrupted = screen.interruption();
        let (view, flag) = (self.view.clone(), is_closing.clone());
        let thread = std::thread::Builder::new().spawn(move || serve(screen, &view, &flag))?;
        Ok(Console {
            thread: Some(thread),
            is_closing,
            is_interrupted,
        })
    }
}

impl Console {
    /// False once the user has quit, a signal has come, or the terminal has failed.
    pub(crate) fn is_open(&self) -> bool {
        self.thread.as_ref().is_some_and(|it| !it.is_finished())
    }

    /// Whether a signal, or a panic on another thread, asks the program to end.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    /// Gives the terminal back, and says whether it had failed.
    pub(crate) fn close(&mut self) -> io::Result<()> {
        self.is_closing.store(true, Ordering::Relaxed);
        let ending = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ending.unwrap_or_else(|_| Err(io::Error::other("the view has failed")))
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

fn serve(mut screen: Screen, view: &SharedView, is_closing: &AtomicBool) -> io::Result<()> {
    loop {
        let inputs = screen.input(POLL);
        // A hang-up brings both a signal and an error, and is no failure.
        if screen.is_interrupted() || is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (inputs, mut locked) = (inputs?, view.lock());
        for key in inputs.iter().filter_map(Event::as_key_event) {
            locked.press(key);
        }
        let has_changed = locked.poll() || !inputs.is_empty();
        if locked.has_quit {
            return Ok(());
        }
        // The terminal may be slow, so the view is not held while that is written to.
        drop(locked);
        if has_changed {
            screen.draw(|frame| view.lock().draw(frame))?;
        }
    }
}
