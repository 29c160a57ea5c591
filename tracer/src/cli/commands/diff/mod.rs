//! `tracer diff`: what changed between two recordings.

mod sides;

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::Serialize;
use tracer_common::branch::MAX_DEPTH;

use super::html::{HtmlArgs, Request};
use crate::analysis::diff::{BranchChange, Diff, FunctionChange, Side};
use crate::analysis::report::{Sort, Summary};
use crate::cli::args::selection::SampleArgs;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::args::values;
use crate::cli::loading::{Loaded, Loading};
use crate::cli::{json_notice, notice};
use crate::model::{Event, Quantity, Unit};
use crate::process::Symbolizer;
use crate::profile::{Aggregator, Batches};
use crate::refine::FilterTarget;
use crate::render::{Table, write_json_lines};
use crate::session::Observer;
use crate::store::StoredProfile;
use sides::SideArgs;

const EXAMPLES: &str = "\
Examples:
  tracer diff before.data after.data
  tracer diff before.data after.data --html changes.html
  tracer diff before.data after.data --by function --all --limit 20
  tracer diff profiles --old-where version=1.3 --new-where version=1.4
  tracer diff before.data after.data --by branch --json | jq 'select(.significant)'";

/// Show which functions and branches changed between two recordings, even of different builds
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("lines", |lines| lines.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    sides: SideArgs,

    /// What a row stands for [default: both in text, function in JSON]
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,

    /// Show the changes that are not significant too, as --json and --html always do
    #[arg(long)]
    all: bool,

    /// Show only the N largest changes; 0 is all
    #[arg(long, value_name = "N", value_parser = values::count_or_zero)]
    limit: Option<usize>,

    /// Print one JSON object for each row
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    samples: SampleArgs,

    #[command(flatten)]
    symbols: SymbolOptions,

    #[command(flatten)]
    page: HtmlArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum By {
    /// A function, by its share of the time: with its callees, if both sides have call stacks
    Function,
    /// A conditional or indirect branch, by its taken rate or its targets
    Branch,
}

#[derive(Serialize)]
struct JsonSummary<'a> {
    old: SideSummary<'a>,
    new: SideSummary<'a>,
}

#[derive(Serialize)]
struct SideSummary<'a> {
    #[serde(flatten)]
    samples: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_time_ns: Option<u64>,
}

/// What tells how much chance there is in the counts of one side.
#[derive(Default)]
struct Noise {
    batches: Batches,
    /// It is known for a store, whose samples cannot be dealt into batches.
    most_from_one_sample: Option<f64>,
}

impl Observer for Noise {
    fn observe(&mut self, event: &Event, symbolizer: &Symbolizer) {
        self.batches.add(event, symbolizer);
    }

    fn observe_store(&mut self, stored: &StoredProfile, _: &Symbolizer) {
        self.most_from_one_sample = stored.most_from_one_sample.or(Some(MAX_DEPTH as f64));
    }
}

impl Noise {
    fn into_side(self, loaded: &Loaded) -> Side<'_> {
        let (profile, symbolizer) = (&loaded.profile, &loaded.symbolizer);
        match self.most_from_one_sample {
            Some(most) => Side::of_sums(profile, most, symbolizer),
            None => Side::new(profile, self.batches, symbolizer),
        }
    }
}

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let (paths, [old, new]) = (args.sides.paths(), args.sides.samples(&args.samples));
    let (old, old_noise) = args.load(&paths[0], old).context("the old recording")?;
    let (new, new_noise) = args.load(&paths[1], new).context("the new recording")?;
    let diff = Diff::new(old_noise.into_side(&old), new_noise.into_side(&new));
    let caveats = caveats(&diff, &old, &new);
    let printed = match &args.page.html {
        Some(path) => {
            let request = Request {
                files: &paths,
                sort: Sort::Count,
                limit: args.limit,
                lines: args.symbols.lines,
            };
            args.page
                .write_diff(path, request, [&old, &new], &diff, &caveats)
        }
        None => args.print(&diff),
    };
    // The two runs often use the same files, and would have the same to say of them.
    let notices = [&old, &new].map(|it| it.symbolizer.take_notices());
    BTreeSet::from_iter(notices.concat())
        .iter()
        .for_each(notice);
    printed?;
    caveats.iter().for_each(notice);
    if args.json {
        let [old, new] = [0, 1].map(|side| SideSummary {
            samples: &[&old, &new][side].summary,
            cpu_time_ns: diff.cpu_time_ns()[side],
        });
        json_notice(&JsonSummary { old, new })?;
    } else {
        tell_summary("old", &old);
        tell_summary("new", &new);
        diff.cpu_time_in_words().iter().for_each(notice);
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn load(&self, path: &Path, samples: SampleArgs) -> Result<(Loaded, Noise)> {
        let (files, search) = ([path.to_owned()], self.symbols.search()?);
        let aggregator = Aggregator::with_stacks;
        let (loading, mut noise) = (Loading::of_samples(samples), Noise::default());
        let loaded = loading.load(&files, search, aggregator, FilterTarget::Both, &mut noise)?;
        Ok((loaded, noise))
    }

    fn print(&self, diff: &Diff) -> Result<()> {
        let mut has_printed = false;
        if self.by != Some(By::Branch) {
            let rows = diff.functions()?;
            has_printed = self.print_rows(
                &rows,
                "function",
                |it| it.significant,
                FunctionChange::table,
                false,
            )?;
        }
        let rows = match self.by {
            Some(By::Branch) => Some(diff.branches()?),
            None if !self.json => diff.branches().inspect_err(|why| notice(why)).ok(),
            _ => None,
        };
        if let Some(rows) = rows {
            self.print_rows(
                &rows,
                "branch",
                |it| it.significant,
                BranchChange::table,
                has_printed,
            )?;
        }
        Ok(())
    }

    /// Returns whether there was a row to print.
    fn print_rows<R: Serialize>(
        &self,
        rows: &[R],
        noun: &str,
        is_significant: fn(&R) -> bool,
        table: fn(&[&R]) -> Table,
        follows_table: bool,
    ) -> io::Result<bool> {
        let shown = rows
            .iter()
            .filter(|row| self.all || self.json || is_significant(row));
        let limit = self.limit.filter(|&it| it != 0).unwrap_or(usize::MAX);
        let shown = Vec::from_iter(shown.take(limit));
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            write_json_lines(&mut out, &shown)?;
        } else if !shown.is_empty() {
            out.write_all(if follows_table { b"\n" } else { b"" })?;
            table(&shown).write(&mut out, self.symbols.style(false).colour)?;
        }
        out.flush()?;
        let significant = rows.iter().filter(|row| is_significant(row)).count();
        let all = Quantity(rows.len() as u64, noun);
        notice(format_args!("{significant} of {all} changed significantly"));
        Ok(!shown.is_empty())
    }
}

/// What limits the comparison.
fn caveats(diff: &Diff, old: &Loaded, new: &Loaded) -> Vec<String> {
    let wholes = diff.binaries_without_names().map(|path| {
        format!("{path} is compared only as a whole: its builds differ, and one has no symbols")
    });
    let events = (!have_same_events(old, new)).then(|| {
        "the recordings sampled different events, which alone can change shares and rates".into()
    });
    let one_lacks_stacks = old.profile.has_call_stacks() != new.profile.has_call_stacks();
    let stacks = one_lacks_stacks.then(|| {
        "only one side has call stacks, so functions are compared without their callees".into()
    });
    wholes.chain(events).chain(stacks).collect()
}

fn have_same_events(old: &Loaded, new: &Loaded) -> bool {
    let [old, new] = [old, new].map(|loaded| {
        let event = loaded.profile.totals.events.first();
        event.map(|it| (Unit::of(&it.info), it.info.source))
    });
    old == new
}

fn tell_summary(side: &str, loaded: &Loaded) {
    for line in loaded.summary.trust_lines() {
        notice(format_args!("{side}: {line}"));
    }
    notice(format_args!("{side}: {}", loaded.summary));
}
