//! `tracer top`: captures, and shows the hottest branches as they come.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Read};
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::analysis::report::Sort;
use crate::cli::args::source_options::SourceOptions;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::live::LiveArgs;
use crate::cli::notice;
use crate::model::{Source, StackKind};
use crate::render::pane::Order;
use crate::render::top::{Console, Screen, Settings, Top};
use crate::session::OpenSession;

/// How many rows stay on the terminal when the capture ends by itself.
const LAST_ROWS: usize = 20;
/// How many notices are repeated once the terminal has been given back.
const MAX_NOTICES: usize = 20;
/// How much of the end of the command's stderr is kept.
const MAX_STDERR: usize = 4096;
/// How often to see if the user has quit once the capture has ended, and how long to wait for the
/// last of the command's stderr.
const PATIENCE: Duration = Duration::from_millis(100);

const EXAMPLES: &str = "\
Keys:
  Up, Down  move      Enter  annotated code    c  callers    Esc  back    Tab  next view
  /         search    s      sort              p  pause      z    zero    q    quit

Examples:
  sudo tracer top
  sudo tracer top -p 1234 --window 10s
  sudo tracer top -j ind_call --comm sqlite3
  sudo tracer top -- xz -9 -k big.tar";

/// Watch the hottest branches and functions, live
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lbr", |lbr| lbr.hide(true)))]
pub(crate) struct Args {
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

pub(crate) fn main(mut args: Args) -> Result<ExitCode> {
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
    let console = top.show(screen).context("cannot start the view")?;
    live.start()?;
    let closed = watch(&mut live.session, &mut top, console, &mut notices)?;
    if closed == Closed::CaptureEnded {
        let colour = args.symbols.style(false).colour;
        let table = top.into_table(live.session.symbolizer(), LAST_ROWS);
        table.write(&mut io::BufWriter::new(io::stdout()), colour)?;
    }
    // The last table has read the same files as the view, and has the same to say of them.
    let unsaid = live.session.take_notices();
    keep_new(&mut notices, unsaid.iter().map(ToString::to_string));
    let summary = live.finish()?;
    stderr.into_iter().for_each(Tail::print);
    notices.iter().for_each(notice);
    summary.print(false)?;
    Ok(summary.exit_code())
}

/// Counts samples until the view is closed. The terminal has been given back when this returns.
fn watch(
    session: &mut OpenSession,
    top: &mut Top,
    mut console: Console,
    notices: &mut Vec<String>,
) -> Result<Closed> {
    let (mut is_capturing, mut closed) = (true, Closed::ByUser);
    while console.is_open() && closed == Closed::ByUser {
        top.tick(session.symbolizer(), session.counts().lost);
        if is_capturing {
            is_capturing = session.pump(|item, symbolizer| {
                top.add(item.event, symbolizer);
                anyhow::Ok(())
            })?;
            if !is_capturing && !top.end(session.symbolizer()) && !console.is_interrupted() {
                closed = Closed::CaptureEnded;
            }
        } else {
            std::thread::sleep(PATIENCE);
        }
        let of_capture = Vec::from_iter(session.take_notices().iter().map(ToString::to_string));
        of_capture.iter().for_each(|it| top.tell(it.clone()));
        keep_new(notices, of_capture.into_iter().chain(top.take_notices()));
    }
    console.close()?;
    Ok(closed)
}

fn keep_new(kept: &mut Vec<String>, notices: impl Iterator<Item = String>) {
    for notice in notices {
        if kept.len() < MAX_NOTICES && !kept.contains(&notice) {
            kept.push(notice);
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
