//! `tracer top`: captures, and shows the hottest branches as they come.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Read};
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ratatui::crossterm::event::Event as Input;

use super::live::{LiveArgs, values};
use super::notice;
use super::source_options::SourceOptions;
use super::symbol_options::SymbolOptions;
use crate::analysis::report::Sort;
use crate::model::{Source, StackKind};
use crate::render::pane::Order;
use crate::render::top::{Screen, Settings, Top};
use crate::session::OpenSession;

/// How many rows stay on the terminal when the capture ends by itself.
const LAST_ROWS: usize = 20;
/// How many notices are repeated once the terminal has been given back.
const MAX_NOTICES: usize = 20;
/// How much of the end of the command's stderr is kept.
const MAX_STDERR: usize = 4096;
/// How long to wait for a key once the capture has ended, and for the last of the command's stderr.
const PATIENCE: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Keys:
  Up, Down  move      Enter  annotated code     Tab  next view    s  sort
  /         search    p      pause              z    zero         q  quit

Examples:
  sudo tracer top
  sudo tracer top -p 1234 --window 10s
  sudo tracer top -j ind_call --comm sqlite3
  sudo tracer top -- xz -9 -k big.tar";

/// Watch the hottest branches and functions, live
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lbr", |lbr| lbr.hide(true)))]
pub struct Args {
    /// What makes a row hot at first
    #[arg(short, long, value_enum, default_value_t, ignore_case = true)]
    sort: Sort,
    /// Forget samples when they are this old, or up to half as old; 0 keeps all
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = values::duration_or_zero)]
    window: Duration,
    #[command(flatten)]
    live: LiveArgs,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    symbols: SymbolOptions,
}

/// Why the view was closed.
#[derive(PartialEq)]
enum Closed {
    ByUser,
    CaptureEnded,
}

pub fn main(mut args: Args) -> Result<ExitCode> {
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; to pipe or save samples, use `tracer run`"
    );
    args.live.sampling.lbr = true;
    let annotator = args.source.annotator()?;
    let plan = args.live.plan()?;
    ensure!(
        args.sort == Sort::Count || plan.info.source == Some(Source::Hardware),
        "look-ahead knows no mispredicts or cycles to sort by: only branch hardware records them; \
         the Unpredictable view, like `report --by unpredictable`, estimates mispredicts"
    );
    let mut command = args.live.command.command()?;
    let stderr = command.as_mut().map(keep_off_screen).transpose()?.flatten();
    let session = args.live.session(&plan, command);
    let mut live = args.live.open(session.search(args.symbols.search()?))?;
    let source = plan.info.source.map_or("no branches", Source::name);
    let settings = Settings {
        title: format!("{}, {source}", plan.info.name),
        order: Order::By(args.sort),
        window: args.window,
        lines: args.symbols.lines,
    };
    let mut top = Top::new(settings, annotator, plan.info.stack != StackKind::CallStack);

    let mut notices = Vec::new();
    let screen = Screen::take().context("cannot use the terminal")?;
    live.start()?;
    let closed = watch(&mut live.session, &mut top, screen, &mut notices)?;
    if closed == Closed::CaptureEnded {
        let colour = args.symbols.style(false).colour;
        let table = top.into_table(live.session.symbolizer(), LAST_ROWS);
        table.write(&mut io::BufWriter::new(io::stdout()), colour)?;
    }
    let summary = live.finish()?;
    stderr.into_iter().for_each(Tail::print);
    notices.iter().for_each(notice);
    summary.print(false)?;
    Ok(summary.exit_code())
}

fn watch(
    session: &mut OpenSession,
    top: &mut Top,
    mut screen: Screen,
    notices: &mut Vec<String>,
) -> Result<Closed> {
    let mut is_capturing = true;
    loop {
        let mut has_changed = top.tick(session.symbolizer(), session.counts().lost);
        let has_ended = is_capturing
            && !session.pump(|item, symbolizer| {
                top.add(&item.event, symbolizer);
                anyhow::Ok(())
            })?;
        if screen.is_interrupted() {
            return Ok(Closed::ByUser);
        }
        if has_ended {
            if !top.end(session.symbolizer()) {
                return Ok(Closed::CaptureEnded);
            }
            (is_capturing, has_changed) = (false, true);
        }
        for notice in session.take_notices().iter().map(ToString::to_string) {
            notices.extend((notices.len() < MAX_NOTICES).then(|| notice.clone()));
            top.tell(notice);
        }
        for input in screen.input(if is_capturing {
            Duration::ZERO
        } else {
            PATIENCE
        })? {
            has_changed = true;
            if let Input::Key(key) = input
                && top.press(key, session.symbolizer()).is_break()
            {
                return Ok(Closed::ByUser);
            }
        }
        if has_changed {
            screen.draw(|frame| top.draw(frame))?;
        }
    }
}

/// Keeps the command from taking keys and from writing over the view. What is redirected stays so.
fn keep_off_screen(command: &mut Command) -> io::Result<Option<Tail>> {
    command.stdout(Stdio::null());
    if io::stdin().is_terminal() {
        command.stdin(Stdio::null());
    }
    if !io::stderr().is_terminal() {
        return Ok(None);
    }
    let (reader, writer) = io::pipe()?;
    command.stderr(writer);
    Ok(Some(Tail::of(reader)))
}

/// Keeps the last bytes that come through a pipe.
struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    fn of(mut pipe: io::PipeReader) -> Self {
        let bytes = Arc::<Mutex<VecDeque<u8>>>::default();
        let kept = Arc::clone(&bytes);
        let reader = std::thread::spawn(move || {
            let mut piece = [0; MAX_STDERR];
            while let Ok(len @ 1..) = pipe.read(&mut piece) {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                let surplus = (kept.len() + len).saturating_sub(MAX_STDERR);
                kept.drain(..surplus);
                kept.extend(&piece[..len]);
            }
        });
        Self { bytes, reader }
    }

    fn print(self) {
        // A child of the command may hold the pipe open for ever.
        let start = Instant::now();
        while !self.reader.is_finished() && start.elapsed() < PATIENCE {
            std::thread::sleep(PATIENCE / 20);
        }
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        for line in String::from_utf8_lossy(bytes.make_contiguous()).lines() {
            notice(format_args!("the command said: {line}"));
        }
    }
}
