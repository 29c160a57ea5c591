//! `tracer export`: hands a profile to an optimizer or a profile viewer.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::export_extras::Extras;
use crate::analysis::StackNamer;
use crate::cli::args::inputs::Inputs;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::invoker::OwnerArgs;
use crate::cli::loading::{Loaded, Loading, NewAggregator};
use crate::cli::output::output_file;
use crate::cli::{json_notice, notice};
use crate::export::firefox::{self, Timeline};
use crate::export::{self, BinaryCounts, GivenBinary, autofdo, bolt, folded, gcc, pprof};
use crate::model::Quantity;
use crate::profile::{Aggregator, Measure, Profile};
use crate::refine::FilterTarget;

const EXAMPLES: &str = "\
Examples:
  tracer export app.data --format bolt --binary app -o app.bolt
  llvm-bolt app -pa -p app.bolt -o app.fast -reorder-blocks=ext-tsp -reorder-functions=cdsort

  tracer export monday.data tuesday.data --format llvm --binary app -o app.llvm
  llvm-profgen --binary app --unsymbolized-profile app.llvm --output app.prof

  tracer export app.data --format llvm-context --binary app -o app.script
  llvm-profgen --binary app --perfscript app.script --output app.prof

  tracer export app.data --format gcov --binary app -o app.gcov
  create_gcov --binary=app --profiler=text --profile=app.gcov --gcov=app.afdo -gcov_version=1

  tracer export app.data --format folded -o - | flamegraph.pl > app.svg
  tracer export app.data --format firefox -o app.json
  tracer export app.data --format pprof --lines -o app.pb.gz";

/// Write a profile for BOLT, LLVM, GCC, a flame graph, pprof or the Firefox Profiler
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// Who will read the profile
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,
    /// The program or library to optimize [default: the one with the most branches]
    #[arg(long, value_name = "ELF")]
    binary: Option<PathBuf>,
    /// Where to write it; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Print the closing summary as one JSON object, the last line of standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sudo: OwnerArgs,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    symbols: SymbolOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// Branches and ranges for `llvm-bolt -pa`
    Bolt,
    /// Branches and ranges for `llvm-profgen --unsymbolized-profile`
    Llvm,
    /// Branches with their call stacks, for `llvm-profgen --perfscript`
    LlvmContext,
    /// Counts of source lines for `gcc -fauto-profile`, for the GCC that built the binary
    Gcc,
    /// Branches and ranges for `create_gcov --profiler=text`
    Gcov,
    /// Call stacks as lines of text, for flame graphs
    Folded,
    /// Call stacks for pprof and fleet profilers
    Pprof,
    /// Call stacks on a timeline, for profiler.firefox.com
    Firefox,
}

type Out = BufWriter<File>;

pub(crate) fn main(args: Args) -> Result<ExitCode> {
    let to_terminal = args.output == Path::new("-") && io::stdout().is_terminal();
    ensure!(
        !matches!(args.format, Format::Pprof | Format::Gcc) || !to_terminal,
        "this profile is not text: give -o a file, or pipe it"
    );
    args.ensure_inputs_are_safe()?;
    let given = args.binary.as_deref().map(GivenBinary::open).transpose()?;
    let given = given.as_ref();
    let paths = given.iter().flat_map(|it| [&it.path, &it.real_path]);
    let mut search = args.symbols.search()?;
    search.files.extend(paths.cloned());
    let (aggregator, target): (NewAggregator, _) = match args.format {
        Format::Bolt | Format::Llvm | Format::LlvmContext | Format::Gcc | Format::Gcov => {
            (Aggregator::default, FilterTarget::Branches)
        }
        Format::Folded | Format::Pprof | Format::Firefox => {
            (Aggregator::with_stacks, FilterTarget::Samples)
        }
    };
    let (files, loading) = (args.inputs.existing_paths()?, &args.loading);
    if args.format == Format::LlvmContext {
        crate::cli::args::inputs::refuse_stores(&files, "the call stack of each branch")?;
    }
    let mut extras = Extras::new(args.format == Format::LlvmContext);
    extras.timeline = (args.format == Format::Firefox).then(Timeline::default);
    let loaded = loading.load(&files, search, aggregator, target, &mut extras)?;
    let profile = &loaded.profile;
    let written = match args.format {
        Format::Bolt => args.export_branches(&loaded, given, bolt::write),
        Format::Llvm => args.export_branches(&loaded, given, autofdo::write_llvm),
        Format::LlvmContext => args.export_contexts(&loaded, given, &extras),
        Format::Gcc => args.export_branches(&loaded, given, |counts, out| {
            gcc::write(counts, &gcc::Reader::default(), out)
        }),
        Format::Gcov => args.export_branches(&loaded, given, autofdo::write_gcov),
        Format::Folded => args.export_stacks(&loaded, given, |namer, out| {
            folded::write(profile, namer, args.folded_measure(profile, &extras), out)
        }),
        Format::Pprof => args.export_stacks(&loaded, given, |namer, out| {
            pprof::write(profile, namer, given, extras.span(), out)
        }),
        Format::Firefox => args.export_stacks(&loaded, given, |namer, out| {
            let timeline = extras.timeline.take().filter(|it| it.covers(profile));
            let timeline = timeline.unwrap_or_else(|| {
                notice(
                    "a store, or a recording without times, has no timeline: the call tree holds, \
                     but the order of the samples means nothing",
                );
                Timeline::of_sums(profile)
            });
            firefox::write(&timeline, namer, extras.span().start, out)
        }),
    };
    loaded.tell_of_binaries();
    let written = written?;
    if args.json {
        json_notice(&loaded.summary)?;
    } else {
        loaded.tell_of_trust();
        notice(format_args!("wrote {written}, from {}", loaded.summary));
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// Refuses an output that would overwrite one of the inputs.
    fn ensure_inputs_are_safe(&self) -> Result<()> {
        let output = self.output.canonicalize().ok().filter(|it| it.is_file());
        let recordings = self.inputs.paths();
        let mut inputs = recordings.iter().chain(&self.binary);
        ensure!(
            output.is_none() || inputs.all(|input| input.canonicalize().ok() != output),
            "{} is an input: give -o another name",
            self.output.display()
        );
        Ok(())
    }

    /// Returns what was written, in words.
    fn export_branches(
        &self,
        loaded: &Loaded,
        given: Option<&GivenBinary>,
        write: impl FnOnce(&BinaryCounts, &mut Out) -> io::Result<()>,
    ) -> Result<String> {
        let (profile, symbolizer) = (&loaded.profile, &loaded.symbolizer);
        BinaryCounts::ensure_usable(profile)?;
        let choice = export::choose(profile, symbolizer, given)?;
        choice.notice.iter().for_each(notice);
        let counts = BinaryCounts::new(profile, symbolizer, choice.binary)?;
        let events = profile.totals.events.iter();
        if events.filter(|it| it.info.source.is_some()).count() > 1 {
            notice("the branches of several events are added up; --event picks one");
        }
        if self.format == Format::Gcov && !autofdo::suits_any_gcov(&counts) {
            notice(
                "the addresses suit AutoFDO 0.19; later versions read this binary's differently, \
                 so for those link it with GNU ld",
            );
        }
        self.write(|out| write(&counts, out))?;
        let ((taken, distinct), name) = (counts.branch_totals(), choice.binary.name());
        let taken = Quantity(taken, "branch");
        Ok(format!("{taken} ({distinct} distinct) of {name}"))
    }

    /// Returns what was written, in words.
    fn export_contexts(
        &self,
        loaded: &Loaded,
        given: Option<&GivenBinary>,
        extras: &Extras,
    ) -> Result<String> {
        BinaryCounts::ensure_usable(&loaded.profile)?;
        ensure!(
            extras.contexts.has_call_stacks(),
            "no sample has both branches and a call stack: record with `tracer run --lbr -g`"
        );
        self.export_branches(loaded, given, |counts, out| {
            extras.contexts.write(counts, out)
        })
    }

    /// Returns what was written, in words.
    fn export_stacks(
        &self,
        loaded: &Loaded,
        given: Option<&GivenBinary>,
        write: impl FnOnce(&mut StackNamer, &mut Out) -> io::Result<()>,
    ) -> Result<String> {
        let (profile, symbolizer) = (&loaded.profile, &loaded.symbolizer);
        given.map_or(Ok(()), |given| given.ensure_mapped(symbolizer))?;
        ensure!(
            profile.stacks.iter().any(|stack| !stack.frames.is_empty()),
            "the profile is empty: the samples do not say where they landed"
        );
        if profile.totals.with_call_stack == 0 {
            notice("no call stacks were recorded, so each sample has one frame; record with -g");
        }
        if self.format == Format::Folded && profile.totals.events.len() > 1 {
            notice("the samples of several events are added up; --event picks one");
        }
        self.write(|out| write(&mut StackNamer::new(symbolizer, self.symbols.lines), out))?;
        Ok("the call stacks".into())
    }

    /// What the values of folded stacks are. The user is told if they are not counts of samples.
    fn folded_measure(&self, profile: &Profile, extras: &Extras) -> Measure {
        if self.inputs.paths().len() == 1 && !extras.is_weighted {
            return Measure::Samples;
        }
        let measure = folded::measure_for_merged(profile);
        if measure == Measure::Period {
            notice(
                "the recordings' periods differ, so each value is a sum of periods, not of samples",
            );
        }
        measure
    }

    /// The file is made only now, so that a refused export leaves an earlier one in its place.
    fn write(&self, write: impl FnOnce(&mut Out) -> io::Result<()>) -> Result<()> {
        output_file::write(&self.output, self.sudo.owner().as_ref(), write)
    }
}
