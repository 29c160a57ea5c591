//! `tracer agent`: captures without end, into a store.

use std::collections::BTreeMap;
use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::NonEmptyStringValueParser;

use crate::binary::Search;
use crate::cli::args::labels::{self, Pairs};
use crate::cli::args::{moments, values};
use crate::cli::live::LiveArgs;
use crate::cli::output::output_file::{self, Missing};
use crate::cli::output::plan;
use crate::cli::{notice, usage_error};
use crate::model::Quantity;
use crate::session::OpenSession;
use crate::store::{Agent, AgentOptions, AgentTotals, Query, Store};

/// A prime, and low enough that the agent takes under 0.5% of a busy core.
const FREQUENCY: u64 = 19;
/// The ring buffer holds a second of samples at that rate, many times over.
const BUFFER_PER_CPU: usize = 128 << 10;
/// An age that is shorter than this many windows is more likely a slip than meant.
const FEWEST_KEPT_WINDOWS: u32 = 4;

const EXAMPLES: &str = "\
Examples:
  sudo tracer agent --store profiles --label version=1.4 --keep 14d
  sudo tracer agent --store profiles --window 10s -- ./app
  sudo -E tracer agent --store s3://profiles/prod -G system.slice/app.service
  tracer report profiles --since 1h --where version=1.4";

/// Capture without end at a low rate, and write each window of time to a folder or a bucket
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("freq", |it| it.help(format!("Samples for each second of CPU time [default: {FREQUENCY}]"))))]
#[command(mut_arg("buffer_size", |it| it.help("The ring buffer's size, such as 64M [default: 128K for each CPU]")))]
#[command(mut_arg("lbr", |it| it.hide(true)), mut_arg("mem", |it| it.hide(true)))]
#[command(mut_arg("regs", |it| it.hide(true)), mut_arg("user_regs", |it| it.hide(true)))]
#[command(mut_arg("branch_counters", |it| it.hide(true)))]
pub(crate) struct Args {
    /// A folder, or s3://BUCKET/PREFIX with its keys and endpoint in the usual AWS_ variables
    #[arg(long, value_name = "PLACE")]
    store: PathBuf,
    /// How much time each file adds up
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = values::duration)]
    window: Duration,
    /// Label every window, for --where to select by (a list, or repeat the flag)
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::pairs)]
    label: Vec<Pairs>,
    /// This machine's name in the store [default: its host name]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    host: Option<String>,
    /// Remove this agent's windows after this long, such as 14d, and the binaries that only they need
    #[arg(long, value_name = "TIME", value_parser = moments::age)]
    keep: Option<Duration>,
    /// Do not store the sampled binaries
    #[arg(short = 'N', long, alias = "no-buildid-cache")]
    no_binaries: bool,
    /// Also store the programs that not every user of this host can read, as in containers. Every
    /// reader of the store can then have them [default: only their function names]
    #[arg(long, conflicts_with = "no_binaries")]
    private_binaries: bool,
    /// The most that binaries may take of a store in a folder
    #[arg(long, value_name = "SIZE", default_value = "10G", value_parser = values::size)]
    binaries_size: u64,
    /// Where files wait for a bucket [default: spool in $STATE_DIRECTORY, or else
    /// /var/spool/tracer for root and ~/.local/state/tracer/spool for others]
    #[arg(long, value_name = "DIR")]
    spool: Option<PathBuf>,
    /// The most that may wait there; past it, the oldest windows are dropped
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = values::size)]
    spool_size: u64,
    /// Print the closing summary as one JSON object, the last line of standard error
    #[arg(long)]
    json: bool,
    /// Print the plan, and capture nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
}

pub(crate) fn main(mut args: Args) -> Result<ExitCode> {
    if let Some(flag) = args.live.sampling.flag_for_single_samples() {
        usage_error(&format!(
            "a store has no place for what {flag} takes: use `tracer run -o FILE`"
        ));
    }
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let buffer_size = u32::try_from(BUFFER_PER_CPU * cpus.max(8))?;
    args.live.default_to_branches(FREQUENCY, buffer_size);
    let store = Store::open(&args.store)?;
    let options = args.options(&store)?;
    args.question_short_keep();
    let plan = args.live.plan()?;
    if args.dry_run {
        let (target, command) = (args.live.options().target, &args.live.command.words);
        plan::print(&plan, &target, command, args.json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let session = args.live.session(&plan, args.live.command.command()?);
    let mut live = args
        .live
        .open(session.search(Search::default()).bulk(true))?;
    let mut agent = Agent::start(&store, options, &plan)?;
    live.start()?;
    let window = humantime::format_duration(args.window);
    notice(format_args!("writing a window to {store} every {window}"));
    let captured = capture(&mut live.session, &mut agent);
    // The open window is written even if the capture broke off.
    let (totals, notices) = agent.finish(live.session.symbolizer())?;
    notices.iter().for_each(notice);
    captured?;
    let summary = live.finish()?.with_windows(totals);
    summary.print(args.json)?;
    if !args.json {
        notice(describe(totals, &store));
    }
    ensure!(
        totals.stored + totals.waiting != 0,
        "no window could be written"
    );
    Ok(summary.exit_code())
}

fn capture(session: &mut OpenSession, agent: &mut Agent) -> Result<()> {
    while session.pump(|item, symbolizer| {
        agent.add(item.event, symbolizer);
        anyhow::Ok(())
    })? {
        agent.tick(session.symbolizer())?;
        session.take_notices().iter().for_each(notice);
        agent.take_notices().iter().for_each(notice);
    }
    Ok(())
}

impl Args {
    fn options(&self, store: &Store) -> Result<AgentOptions> {
        let own_name = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let host = self.host.as_deref().unwrap_or(&own_name).trim();
        let mut options = AgentOptions::new(host.into());
        options.labels = self.labels();
        (options.window, options.keep) = (self.window, self.keep);
        options.stores_binaries = !self.no_binaries;
        options.stores_private_binaries = self.private_binaries;
        (options.binaries_size, options.spool_size) = (self.binaries_size, self.spool_size);
        options.cpus = self.live.options().target.cpus;
        match store.folder() {
            Some(folder) => {
                let failure = || format!("cannot write in {}", folder.display());
                options.owner = self.owner_of(folder).with_context(failure)?;
            }
            None => options.spool = self.spool.clone().or_else(default_spool),
        }
        Ok(options)
    }

    fn question_short_keep(&self) {
        if let Some(keep) = self
            .keep
            .filter(|it| *it < self.window * FEWEST_KEPT_WINDOWS)
        {
            notice(format_args!(
                "--keep removes each window after {} seconds, which is less than \
                 {FEWEST_KEPT_WINDOWS} windows: is that meant? `m` is minutes; write 6months or 14d",
                keep.as_secs_f64()
            ));
        }
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let mut labels = BTreeMap::new();
        for (key, value) in Pairs::all(&self.label) {
            if Query::COLUMN_KEYS.contains(&key.as_str()) {
                usage_error(&format!(
                    "{key} is a column of its own, so it cannot be a label; --host sets the host"
                ));
            }
            if labels
                .insert(key.clone(), value.clone())
                .is_some_and(|it| it != value)
            {
                usage_error(&format!("the label {key} has two values"));
            }
        }
        labels
    }

    /// Under sudo, a store belongs to the user who called it, unless only root can write there.
    fn owner_of(&self, folder: &Path) -> Result<Option<(u32, u32)>> {
        let (owner, folder) = (self.live.command.sudo.owner(), std::path::absolute(folder)?);
        let existing = folder.ancestors().find(|it| it.exists());
        let existing = existing.unwrap_or(Path::new("/"));
        output_file::open_folder(existing, Missing::Fail, owner.as_ref())?;
        let found = existing.metadata()?;
        let is_open_to_all = found.mode() & libc::S_IWOTH != 0;
        let ids = owner.map(|it| (it.uid.as_raw(), it.gid.as_raw()));
        Ok(ids.filter(|&(uid, _)| found.uid() == uid || is_open_to_all))
    }
}

fn default_spool() -> Option<PathBuf> {
    let named = |name| {
        env::var_os(name)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    // `sudo -E` keeps the user's home, where root must not make folders.
    if named("STATE_DIRECTORY").is_none() && nix::unistd::geteuid().is_root() {
        return Some("/var/spool/tracer".into());
    }
    let of_user = || named("XDG_STATE_HOME").or(Some(env::home_dir()?.join(".local/state")));
    let state = named("STATE_DIRECTORY").or_else(|| Some(of_user()?.join("tracer")));
    Some(state?.join("spool"))
}

fn describe(totals: AgentTotals, store: &Store) -> String {
    let mut line = format!("wrote {} to {store}", Quantity(totals.stored, "window"));
    if totals.waiting != 0 {
        let waiting = Quantity(totals.waiting, "window").with_verb("waits", "wait");
        line += &format!("; {waiting} in the spool for the next agent");
    }
    if totals.dropped != 0 {
        line += &format!("; {} dropped", totals.dropped);
    }
    line
}
