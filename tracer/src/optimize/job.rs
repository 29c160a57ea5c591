//! One original and one optimizer: the checks beforehand, and the making of the result.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::folder::Folder;
use super::matching::{Matching, Outline, Places};
use super::suitability::{Build, ensure_code_suits};
use super::{ENOUGH_SAMPLES, Optimizer, Tool, User, bolt, llvm};
use crate::analysis::StackNamer;
use crate::binary::{Binary, Compiler};
use crate::export::{self, BinaryCounts, GivenBinary, gcc, pprof};
use crate::model::{FileOffset, Quantity};
use crate::process::Symbolizer;
use crate::profile::Profile;

/// An original that suits an optimizer whose tools are installed.
#[derive(Debug)]
pub(crate) struct Job {
    optimizer: Optimizer,
    original: Build,
    tool: Option<Tool>,
    tool_flags: Vec<OsString>,
}

/// What was counted in one pass over the samples.
#[derive(Clone, Copy)]
pub(crate) struct Profiles<'a> {
    /// The branches and, for Go, the call stacks.
    pub profile: &'a Profile,
    /// The binaries that they refer to.
    pub symbolizer: &'a Symbolizer,
    /// When the samples were taken.
    pub span: pprof::Span,
}

/// The optimized binary, or a compiler's profile.
#[non_exhaustive]
pub(crate) struct Product<'a> {
    /// A temporary file, which goes when this does.
    pub path: PathBuf,
    /// How many samples landed in the recorded build.
    pub samples: u64,
    /// What the user should know. Untrusted.
    pub notices: Vec<String>,
    places: Places,
    _folder: Folder<'a>,
}

impl Product<'_> {
    /// Says how much of this compiler's profile a second build could use, or fails if too little.
    pub(crate) fn check_use_by(&self, second: &Build) -> Result<String> {
        let outline = Outline::of_lines(&second.binary);
        self.places.shares_in(&outline).judge(&second.file.path)
    }
}

/// What the making of any product needs.
pub(super) struct Work<'a> {
    pub original: &'a Build,
    pub recorded: &'a Build,
    pub folder: &'a Folder<'a>,
    pub tool_flags: &'a [OsString],
    pub notices: Vec<String>,
}

impl Work<'_> {
    pub(super) fn is_original_recorded(&self) -> bool {
        std::ptr::eq(self.original, self.recorded)
    }

    /// Finds the recorded code in the original, and tells how much of it is there.
    fn match_lines(&mut self, weights: &[(FileOffset, u64)]) -> Result<(Matching, Places)> {
        let (recorded, original) = (&*self.recorded.binary, self.original);
        if self.is_original_recorded() {
            let matching = Matching::default();
            let places = Places::new(recorded, weights, &matching);
            return Ok((matching, places));
        }
        let [old, new] = [recorded, &original.binary].map(Outline::of_lines);
        let matching = Matching::new(&old, &new);
        let places = Places::new(recorded, weights, &matching);
        let verdict = places.shares_in(&new).judge(&original.file.path)?;
        self.notices.push(verdict);
        let renamed = "the linkage names have changed, and only this new profile has them";
        self.notices
            .extend(matching.has_new_names().then(|| renamed.into()));
        Ok((matching, places))
    }
}

impl Optimizer {
    /// Finds the program that this optimizer needs tracer to run, if it needs one.
    pub(crate) fn find_tool(self, given: Option<&Path>, user: &dyn User) -> Result<Option<Tool>> {
        let (name, package) = match self {
            Self::Bolt => ("llvm-bolt", "bolt-19"),
            Self::Compiler(Compiler::Clang | Compiler::Rustc) => ("llvm-profgen", "llvm-19"),
            Self::Compiler(Compiler::Gcc | Compiler::Go) => return Ok(None),
        };
        Tool::find(name, package, given, user).map(Some)
    }
}

impl Job {
    /// Fails, naming the flag that is missing, unless the original suits the optimizer. `tool` is
    /// from [`Optimizer::find_tool`].
    pub(crate) fn new(optimizer: Optimizer, tool: Option<Tool>, original: &Path) -> Result<Self> {
        let check = || {
            let build = Build::read(original)?;
            build.ensure_suits(optimizer).map(|()| build)
        };
        Ok(Self {
            optimizer,
            original: check().with_context(|| format!("cannot optimize {}", original.display()))?,
            tool,
            tool_flags: Vec::new(),
        })
    }

    /// Passes these flags to the tool, after tracer's own.
    pub(crate) fn with_tool_flags(self, tool_flags: Vec<OsString>) -> Self {
        Self { tool_flags, ..self }
    }

    /// What makes the faster program.
    pub(crate) fn optimizer(&self) -> Optimizer {
        self.optimizer
    }

    /// The build that the product is for.
    pub(crate) fn original(&self) -> &Build {
        &self.original
    }

    /// Exports the profile of the `other` build, or else the original's own, and runs the tool on it.
    /// Both builds are only read.
    pub(crate) fn make<'a>(
        &self,
        profiles: Profiles,
        other: Option<&Build>,
        user: &'a dyn User,
    ) -> Result<Product<'a>> {
        let recorded = other.unwrap_or(&self.original);
        recorded
            .file
            .ensure_mapped(profiles.symbolizer)
            .map_err(|error| {
                anyhow!("{error}; or give the unstripped file of an earlier build with --recorded")
            })?;
        if let Some(other) = other {
            let suits = other.ensure_can_guide(&self.original, self.optimizer);
            suits.with_context(|| format!("cannot use the profile of {}", other.name()))?;
        }
        let hits = hits_in(&recorded.file, profiles);
        let samples = hits.iter().map(|it| it.1).sum();
        let thinness = (samples < ENOUGH_SAMPLES).then(|| {
            format!(
                "the profile is too thin to trust: {} in the binary, and code that was missed is taken \
                 for cold; record a longer workload, for {ENOUGH_SAMPLES} or more",
                Quantity(samples, "sample").with_verb("is", "are")
            )
        });
        let folder = Folder::new(user).context("cannot make a temporary folder")?;
        let mut work = Work {
            original: &self.original,
            recorded,
            folder: &folder,
            tool_flags: &self.tool_flags,
            notices: Vec::from_iter(thinness),
        };
        let (path, places) = match self.optimizer {
            Optimizer::Compiler(Compiler::Go) => write_for_go(profiles, &hits, &mut work)?,
            _ => self.make_from_branches(profiles, &mut work)?,
        };
        ensure!(
            fs::metadata(&path)?.len() > 0,
            "the result is empty: no code that ran in {} has source lines",
            recorded.name()
        );
        Ok(Product {
            path,
            samples,
            notices: work.notices,
            places,
            _folder: folder,
        })
    }

    fn make_from_branches(&self, profiles: Profiles, work: &mut Work) -> Result<(PathBuf, Places)> {
        let (profile, symbolizer) = (profiles.profile, profiles.symbolizer);
        BinaryCounts::ensure_usable(profile)?;
        let choice = export::choose(profile, symbolizer, Some(&work.recorded.file))?;
        work.notices.extend(choice.notice);
        let counts = BinaryCounts::new(profile, symbolizer, choice.binary)?;
        let weights = Vec::from_iter(counts.weights());
        let Optimizer::Compiler(compiler) = self.optimizer else {
            let tool = self.tool.as_ref().context("BOLT was not looked for")?;
            return Ok((bolt::rewrite(tool, &counts, work)?, Places::default()));
        };
        let notices = ensure_code_suits(work.recorded, &weights, compiler)?;
        work.notices.extend(notices);
        let (matching, places) = work.match_lines(&weights)?;
        let path = match &self.tool {
            Some(tool) => llvm::convert(tool, &counts, &matching, work)?,
            None => {
                let reader = gcc::Reader {
                    version: (self.original.version_of(compiler))
                        .filter(|_| !work.is_original_recorded()),
                    moved: Some(&matching.lines),
                };
                (work.folder).write("profile", |out| gcc::write(&counts, &reader, out))?
            }
        };
        Ok((path, places))
    }
}

/// Where the samples landed in a file, and how many did.
fn hits_in(file: &GivenBinary, profiles: Profiles) -> Vec<(FileOffset, u64)> {
    let is_file = |binary: &Binary| file.is(binary);
    let hits = profiles.profile.hits.iter().filter_map(|hit| {
        let place = hit.site.place();
        let place = place.filter(|it| is_file(profiles.symbolizer.binary(it.binary)))?;
        Some((place.offset, hit.weight.samples))
    });
    hits.collect()
}

/// Go's compiler wants the time in each call, and itself allows for source that has changed.
fn write_for_go(
    profiles: Profiles,
    hits: &[(FileOffset, u64)],
    work: &mut Work,
) -> Result<(PathBuf, Places)> {
    let (Profiles { profile, span, .. }, recorded) = (profiles, work.recorded);
    ensure!(
        !hits.is_empty(),
        "the profile of {} is empty",
        recorded.name()
    );
    ensure!(
        profile.totals.with_call_stack > 0,
        "Go's compiler needs call stacks: record with `tracer run -g`"
    );
    let (_, places) = work.match_lines(hits)?;
    let mut namer = StackNamer::new(profiles.symbolizer, true);
    let path = work.folder.write("profile", |out| {
        pprof::write(profile, &mut namer, Some(&recorded.file), span, out)
    })?;
    Ok((path, places))
}
