//! The steps of `tracer optimize`: check, record or load, make, compare, and only then write.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::output::{Output, permissions_of};
use super::program::{self, Program};
use super::rerun::Rerun;
use super::workload::Workload;
use super::{Args, With};
use crate::binary::{Search, open_regular};
use crate::capture::StopHandle;
use crate::cli::args::symbol_options::SymbolOptions;
use crate::cli::commands::export_extras::Extras;
use crate::cli::invoker::{Invoker, Launcher};
use crate::cli::live::Signals;
use crate::cli::loading::{Loaded, Loading};
use crate::cli::notice;
use crate::cli::output::output_file;
use crate::model::{Printable, Quantity};
use crate::optimize::{Build, BuildFlags, Cargo, Job, Mangling, Optimizer, Product, Profiles};
use crate::optimize::{Project, Tool, rustc_flags};
use crate::refine::FilterTarget;
use crate::store::Store;

/// One run of the command, whose tool and output have been checked.
pub(super) struct Optimization<'a> {
    args: &'a Args,
    launcher: &'a Launcher,
    cargo: &'a Cargo<'a>,
    project: Option<Project<'a>>,
    tool: Option<Tool>,
    output: Output<'a>,
}

/// The build that the result is for.
struct Original {
    program: Program,
    job: Job,
}

/// What recording or loading has given.
struct Samples<'a> {
    loaded: Loaded,
    extras: Extras,
    signals: Signals,
    rerun: Option<Rerun<'a>>,
}

impl<'a> Optimization<'a> {
    pub(super) fn new(
        args: &'a Args,
        launcher: &'a Launcher,
        cargo: &'a Cargo<'a>,
    ) -> Result<Self> {
        let tool = args.optimizer().find_tool(args.tool.as_deref(), launcher)?;
        let output = Output::new(&args.output, args.with, launcher.owner.as_ref())?;
        let names = args
            .binary
            .as_deref()
            .into_iter()
            .chain(args.command.iter().map(Path::new));
        let project =
            (args.with == With::Cargo).then(|| Project::new(cargo, &Vec::from_iter(names)));
        let project = project.transpose()?;
        Ok(Self {
            args,
            launcher,
            cargo,
            project,
            tool,
            output,
        })
    }

    pub(super) fn run(&self, workload: Workload) -> Result<()> {
        let (args, original) = (self.args, self.known_original(&workload)?);
        let search = self.search(original.as_ref())?;
        let mut extras = Extras::default();
        let done = match workload {
            Workload::Recordings(files) => {
                let loading = Loading::of_samples(args.samples.clone());
                let counted = FilterTarget::Branches;
                let loaded =
                    loading.load(&files, search, args.aggregator(), counted, &mut extras)?;
                let find = || {
                    let binary = program::find(&loaded, args.binary.as_deref(), args.with)?;
                    self.original(Program::of(binary, None, self.owner())?)
                };
                let original = original.map_or_else(find, Ok)?;
                let signals = Signals::listen(StopHandle::default())?;
                self.finish(
                    original,
                    &Samples {
                        loaded,
                        extras,
                        signals,
                        rerun: None,
                    },
                )
            }
            Workload::Live {
                mut command,
                filter,
            } => {
                let original = original.context("name the program to optimize with --binary")?;
                self.aim_at_own_build(&mut command, &original);
                let prepare = |runs| Rerun::new(&command, &original.program.path, runs);
                let rerun = args.compare.map(prepare).transpose()?;
                let (loaded, signals, spare) = args.record(
                    &original.job,
                    (&command, &filter),
                    search,
                    self.launcher,
                    &mut extras,
                )?;
                let samples = Samples {
                    loaded,
                    extras,
                    signals,
                    rerun,
                };
                let finished = self.finish(original, &samples);
                finished.map_err(|error| spare.keep_after(error, Some(&samples.loaded)))
            }
        };
        self.print_build_flags(&done?.job)
    }

    fn owner(&self) -> Option<&Invoker> {
        self.launcher.owner.as_ref()
    }

    /// The original, unless it takes the samples to tell.
    fn known_original(&self, workload: &Workload) -> Result<Option<Original>> {
        let at = |path: &Path| self.original(Program::at(path, self.owner())?).map(Some);
        // A store has binaries of its own, which --binary can name.
        let has_store = self.args.inputs.paths().iter().any(|it| Store::is_at(it));
        match (
            &self.project,
            self.args.binary.as_ref().or(self.args.recorded.as_ref()),
        ) {
            (Some(project), _) => self.plain_build(project, Mangling::V0).map(Some),
            (_, Some(binary)) if has_store && !binary.exists() => Ok(None),
            (_, Some(binary)) => at(binary),
            _ => workload.program()?.map_or(Ok(None), |program| {
                let hint = "if the work is in another program or library, name it with --binary";
                at(&program).map_err(|error| anyhow!("{error:#} ({hint})"))
            }),
        }
    }

    fn original(&self, program: Program) -> Result<Original> {
        let job = Job::new(self.args.optimizer(), self.tool.clone(), &program.path)?;
        self.output.ensure_spares(&program.path)?;
        let job = job.with_tool_flags(self.args.tool_flag.clone());
        Ok(Original { program, job })
    }

    fn search(&self, original: Option<&Original>) -> Result<Search> {
        let mut search = SymbolOptions::default().search()?;
        let file = original.map(|it| &it.job.original().file);
        let paths = file.into_iter().flat_map(|it| [&it.path, &it.real_path]);
        search.files.extend(
            paths
                .chain(&self.args.recorded)
                .chain([&self.args.output])
                .cloned(),
        );
        Ok(search)
    }

    /// The recorded build, if it is not the original.
    fn other_build(&self, original: &Build, loaded: &Loaded) -> Result<Option<(Program, Build)>> {
        let program = match &self.args.recorded {
            Some(path) if super::output::is_same_file(path, &original.file.path) => {
                return Ok(None);
            }
            Some(path) => Program::at(path, self.owner())?,
            None => match original.relative_in(&loaded.profile, &loaded.symbolizer) {
                // What ran may be a stripped copy of the previous result.
                Some(binary) => Program::of(binary, Some(&self.args.output), self.owner())?,
                None => return Ok(None),
            },
        };
        let build = Build::read(&program.path);
        let build = build.with_context(|| format!("cannot read {}", program.name.display()))?;
        Ok(Some((program, build)))
    }

    fn finish(&self, mut original: Original, samples: &Samples) -> Result<Original> {
        let Samples {
            loaded,
            extras,
            signals,
            ..
        } = samples;
        // A signal must not end the program while there are temporary files to remove.
        signals.only_note();
        let other = self.other_build(original.job.original(), loaded)?;
        if let (Some(project), Some((_, build))) = (&self.project, &other) {
            original = self.plain_build(project, Mangling::of(build))?;
        }
        let profiles = Profiles {
            profile: &loaded.profile,
            symbolizer: &loaded.symbolizer,
            span: extras.span(),
        };
        let product = original
            .job
            .make(profiles, other.as_ref().map(|it| &it.1), self.launcher);
        ensure!(!signals.has_come(), "interrupted, so nothing was written");
        // What other binaries lack is of no interest, unless it may explain a failure.
        let product = product.inspect_err(|_| loaded.tell_of_binaries())?;
        loaded.tell_of_trust();
        product.notices.iter().for_each(notice);
        let (program, build) = match &other {
            Some((program, build)) => (program, build),
            None => (&original.program, original.job.original()),
        };
        self.deliver(&product, &original, build, samples)?;
        notice(format_args!(
            "wrote {}, from {} in {}",
            self.args.output.display(),
            Quantity(product.samples, "sample"),
            program.name.display()
        ));
        Ok(original)
    }

    /// Writes the output, once it has passed every check.
    fn deliver(
        &self,
        product: &Product,
        original: &Original,
        recorded: &Build,
        samples: &Samples,
    ) -> Result<()> {
        let file = &*original.job.original().file.real_path;
        let made = match (&self.project, self.args.with) {
            (Some(project), _) => self.fast_build(project, product, original)?,
            (_, With::Bolt) => {
                fs::set_permissions(&product.path, permissions_of(file)?)?;
                product.path.clone()
            }
            _ => return self.output.write(&product.path, None),
        };
        if let Some(rerun) = &samples.rerun {
            let ran = samples
                .loaded
                .symbolizer
                .binaries()
                .filter(|it| recorded.file.is(it));
            let ran = ran.filter(|it| it.is_file_at(it.name().as_ref()));
            let places = Vec::from_iter(ran.map(|it| it.name().into()));
            let compared = rerun.compare([file, &made], &places, self.launcher, &samples.signals);
            compared.with_context(|| format!("{} was not written", self.args.output.display()))?;
        }
        self.output.write(&made, Some(file))?;
        for privilege in &original.program.privileges {
            notice(format_args!(
                "the result lacks the original's {privilege}: restore that when you install it"
            ));
        }
        Ok(())
    }

    fn print_build_flags(&self, job: &Job) -> Result<()> {
        if let (Optimizer::Compiler(compiler), None) = (job.optimizer(), &self.project) {
            let profile = std::path::absolute(&self.args.output)?;
            let flags = BuildFlags::new(compiler, job.original(), &profile, self.cargo);
            let [recorded, optimized] = [&flags.recorded, &flags.optimized].map(|it| Printable(it));
            writeln!(
                io::stdout(),
                "The build to record:\n    {recorded}\nThe build that uses the profile:\n    {optimized}"
            )?;
        }
        Ok(())
    }
}

/// The two builds of `--with cargo`.
impl Optimization<'_> {
    fn plain_build(&self, project: &Project, mangling: Mangling) -> Result<Original> {
        let path = project.build("plain", &rustc_flags(mangling, None))?;
        self.original(Program::at(&path, self.owner())?)
    }

    /// Makes the command run tracer's build of the project's program, wherever it says that is.
    fn aim_at_own_build(&self, command: &mut [OsString], original: &Original) {
        let is_program =
            |word: &OsString| (self.project.iter()).any(|it| Path::new(word).ends_with(&it.name));
        if let Some(word) = command.iter_mut().find(|word| is_program(word)) {
            *word = original.program.path.clone().into();
        }
    }

    fn fast_build(
        &self,
        project: &Project,
        product: &Product,
        plain: &Original,
    ) -> Result<PathBuf> {
        // The path is the same each time, or else cargo would keep the files of every build.
        let profile = project
            .folder
            .join(&project.name)
            .with_added_extension("prof");
        let _ = fs::remove_file(&profile);
        output_file::write(&profile, self.owner(), |out| {
            io::copy(&mut open_regular(&product.path)?, out).map(drop)
        })?;
        let flags = rustc_flags(Mangling::of(plain.job.original()), Some(&profile));
        let path = project.build("fast", &flags)?;
        notice(product.check_use_by(&Build::read(&path)?)?);
        Ok(path)
    }
}
