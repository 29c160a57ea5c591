//! Takes the terminal, and gives it back however the program ends.

use std::io::{self, Stdout};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::{cursor, execute, terminal};
use ratatui::{Frame, Terminal};

/// The signals that would end the program at once, except those that a crash raises.
const ENDING_SIGNALS: [i32; 11] = {
    use libc::*;
    [
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU,
        SIGPWR,
    ]
};
const QUEUED_INPUT: usize = 256;

/// Whether the terminal is ours. Whoever clears this gives it back.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// The terminal in raw mode, on its alternate screen.
pub(crate) struct Screen {
    /// Never dropped: on a terminal that has hung up, that would panic.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    input: mpsc::Receiver<Event>,
    signalled: Arc<AtomicBool>,
}

impl Screen {
    /// Takes the terminal until this is dropped, or any thread panics.
    pub(crate) fn take() -> io::Result<Self> {
        let signalled = Arc::<AtomicBool>::default();
        for signal in ENDING_SIGNALS {
            signal_hook::flag::register(signal, Arc::clone(&signalled))?;
        }
        let (report, panicked) = (std::panic::take_hook(), Arc::clone(&signalled));
        std::panic::set_hook(Box::new(move |info| {
            panicked.store(true, Ordering::Relaxed);
            give_back();
            report(info);
        }));
        let (sender, input) = mpsc::sync_channel(QUEUED_INPUT);
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout()))?),
            input,
            signalled,
        };
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::Relaxed);
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::Clear(terminal::ClearType::All)
        )?;
        // On a thread of its own, since crossterm's read never returns once the terminal hangs up.
        std::thread::spawn(move || while event::read().is_ok_and(|it| sender.send(it).is_ok()) {});
        Ok(screen)
    }

    /// Whether a signal, or a panic on another thread, asks the program to end.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }

    /// The flag behind [`Self::is_interrupted`], for another thread.
    pub(super) fn interruption(&self) -> Arc<AtomicBool> {
        self.signalled.clone()
    }

    /// The keys and changes of size that have come, or else the first to come within `patience`.
    pub(crate) fn input(&self, patience: Duration) -> io::Result<Vec<Event>> {
        match self.input.recv_timeout(patience) {
            Ok(first) => Ok(Vec::from_iter(
                [first]
                    .into_iter()
                    .chain(self.input.try_iter())
                    .take(QUEUED_INPUT),
            )),
            Err(mpsc::RecvTimeoutError::Timeout) => Ok(Vec::new()),
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(io::Error::other("cannot read keys")),
        }
    }

    /// Shows what `draw` makes.
    pub(crate) fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(draw).map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if TAKEN.swap(false, Ordering::Relaxed) {
        // These fail only if the terminal is gone.
        let _ = terminal::disable_raw_mode();
        let _ = execute!(io::stdout(), terminal::LeaveAlternateScreen, cursor::Show);
    }
}
