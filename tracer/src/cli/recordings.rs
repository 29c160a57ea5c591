//! Loads recordings into one profile, for every command that works on a profile.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::filters::FilterArgs;
use super::notice;
use crate::model::Event;
use crate::analysis::report::Summary;
use crate::perfdata::Reader;
use crate::profile::{Aggregator, Profile};
use crate::symbols::{Refiner, Symbolizer};

/// Work that ends sooner than this shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// The flags that say which samples and branches count.
#[derive(Debug, clap::Args)]
pub struct Loading {
    /// Count only the samples of these events
    #[arg(short, long, value_name = "NAME", help_heading = "Filters")]
    event: Vec<String>,
    #[command(flatten)]
    filters: FilterArgs,
}

/// A profile, and the binaries that it refers to.
pub struct Loaded {
    pub profile: Profile,
    pub symbolizer: Symbolizer,
    pub summary: Summary,
}

impl Loaded {
    /// Tells of the files that could not be used. Symbols are looked up late, so call this last.
    pub fn tell_of_binaries(&self) {
        self.symbolizer.take_notices().iter().for_each(notice);
    }
}

impl Loading {
    /// All samples of these events, or of any if there are none.
    pub fn of_events(event: Vec<String>) -> Self {
        let filters = FilterArgs::default();
        Self { event, filters }
    }

    /// Reads the files in one pass, one open at a time. A profile without samples is an error.
    pub fn load(
        &self,
        files: &[PathBuf],
        symbolizer: Symbolizer,
        aggregator: Aggregator,
    ) -> Result<Loaded> {
        let from_stdin = files.iter().filter(|path| path.as_os_str() == "-");
        ensure!(
            from_stdin.count() < 2,
            "standard input can be read only once"
        );
        let mut pass = Pass {
            wanted_events: &self.event,
            refiner: Refiner::new(symbolizer, self.filters.selection()).deferring_kinds(),
            aggregator,
            progress: Progress::new(files)?,
            filtered: 0,
            other_events: Vec::new(),
        };
        for path in files {
            let reader = Reader::open(path)?;
            self.filters.check(reader.name(), &reader.events())?;
            pass.read(reader)?;
        }
        let profile = pass.aggregator.into_profile(pass.refiner.symbolizer());
        drop(pass.progress);
        pass.refiner.unmatched_names().iter().for_each(notice);
        let loaded = Loaded {
            summary: Summary::new(&profile.totals, pass.filtered),
            symbolizer: pass.refiner.into_symbolizer(),
            profile,
        };
        if loaded.profile.totals.samples() == 0 {
            loaded.tell_of_binaries();
            ensure!(
                pass.other_events.is_empty() || pass.filtered != 0,
                "no sample is of the event {}; there are samples of {}",
                self.event.join(" or "),
                pass.other_events.join(", ")
            );
            match pass.filtered {
                0 => bail!("the profile is empty: no samples were recorded"),
                count => bail!("the profile is empty: the filters left none of {count} samples"),
            }
        }
        loaded.summary.dropped_ranges().inspect(|line| notice(line));
        Ok(loaded)
    }
}

struct Pass<'a> {
    wanted_events: &'a [String],
    refiner: Refiner,
    aggregator: Aggregator,
    progress: Progress,
    filtered: u64,
    /// The names of the events whose samples were passed over.
    other_events: Vec<String>,
}

impl Pass<'_> {
    fn read(&mut self, reader: Reader) -> Result<()> {
        self.refiner.symbolizer_mut().start_recording();
        let start = self.progress.0.position();
        let mut notices = Vec::new();
        reader.read_all(&mut notices, |events, position| {
            events.iter_mut().for_each(|event| self.take(event));
            self.progress.advance_to(start + position);
            Ok(())
        })?;
        self.progress.0.suspend(|| notices.iter().for_each(notice));
        Ok(())
    }

    fn take(&mut self, event: &mut Event) {
        if self.is_of_wanted_event(event) {
            match self.refiner.refine(event) {
                true => self.aggregator.add(event, self.refiner.symbolizer()),
                false => self.filtered += 1,
            }
        }
    }

    fn is_of_wanted_event(&mut self, event: &Event) -> bool {
        let Event::Sample(sample) = event else {
            return true;
        };
        let name = &sample.event.name;
        if self.wanted_events.is_empty()
            || self
                .wanted_events
                .iter()
                .any(|wanted| names_event(wanted, name))
        {
            return true;
        }
        if !self.other_events.contains(name) {
            self.other_events.push(name.clone());
        }
        false
    }
}

/// Whether `wanted` is the event's name, or a list that holds a part of it. `cycles` names both
/// `cycles:u` and `cpu_core/cycles/`.
pub fn names_event(wanted: &str, name: &str) -> bool {
    let is_listed = |part: &str| {
        wanted
            .split(',')
            .any(|item| item.trim().eq_ignore_ascii_case(part))
    };
    let parts = name.split(['/', ':']).filter(|part| !part.is_empty());
    wanted.eq_ignore_ascii_case(name) || parts.chain([name]).any(is_listed)
}

/// A bar on a terminal's stderr, which is wiped when it is dropped.
struct Progress(ProgressBar);

impl Progress {
    fn new(files: &[PathBuf]) -> Result<Self> {
        let len = |path: &PathBuf| {
            path.metadata()
                .ok()
                .filter(|it| it.is_file())
                .map(|it| it.len())
        };
        let total: Option<u64> = files.iter().map(len).sum();
        let template = match total {
            Some(_) => "reading {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "reading {spinner} {bytes}",
        };
        let bar = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        let bar = bar.with_style(ProgressStyle::with_template(template)?);
        Ok(Self(bar.with_finish(ProgressFinish::AndClear)))
    }

    fn advance_to(&self, position: u64) {
        if self.0.is_hidden() && self.0.elapsed() > PATIENCE {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_position(position);
    }
}
