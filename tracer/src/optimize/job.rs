//! One binary and one optimizer: the checks beforehand, and the making of the result.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::suitability::Build;
use super::{BuildFlags, Optimizer, Tool, User};
use crate::analysis::StackNamer;
use crate::binary::{Binary, give_own_id};
use crate::export::llvm_context::Contexts;
use crate::export::{self, BinaryCounts, GivenBinary, autofdo, bolt, gcc, pprof};
use crate::model::Quantity;
use crate::process::Symbolizer;
use crate::profile::{Hit, Profile};

/// With fewer samples in the binary, code that takes 0.3% of the time may well have none.
const ENOUGH_SAMPLES: u64 = 1000;
/// The first version of BOLT that has `cdsort`.
const BOLT_WITH_CDSORT: u32 = 18;
/// A compiler of any version of LLVM reads the text format.
const PORTABLE_FORMAT: &str = "--format=text";
const BOLT_FLAGS: [&str; 3] = [
    "-reorder-blocks=ext-tsp",
    "-split-functions",
    "-split-all-cold",
];

/// A binary that suits an optimizer whose tools are installed.
#[derive(Debug)]
pub(crate) struct Job {
    optimizer: Optimizer,
    binary: GivenBinary,
    build: Build,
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
    /// It need only be filled if the job [needs contexts](Job::needs_contexts).
    pub contexts: &'a Contexts,
    /// When the samples were taken.
    pub span: pprof::Span,
}

/// The optimized binary, or a compiler's profile.
#[derive(Debug)]
#[non_exhaustive]
pub(crate) struct Product {
    /// A file without a name, to be read from its start.
    pub file: File,
    /// How many samples landed in the binary.
    pub samples: u64,
    /// What the user should know. Untrusted.
    pub warnings: Vec<String>,
}

impl Optimizer {
    /// Finds the program that this optimizer needs tracer to run, if it needs one.
    pub(crate) fn find_tool(self, given: Option<&Path>, user: &dyn User) -> Result<Option<Tool>> {
        let (name, package) = match self {
            Self::Bolt => ("llvm-bolt", "bolt-19"),
            Self::Clang | Self::Rustc => ("llvm-profgen", "llvm-19"),
            Self::Gcc | Self::Go => return Ok(None),
        };
        Tool::find(name, package, given, user).map(Some)
    }
}

impl Job {
    /// Fails, naming the flag that is missing, unless the binary suits the optimizer. `tool` is
    /// from [`Optimizer::find_tool`].
    pub(crate) fn new(optimizer: Optimizer, tool: Option<Tool>, binary: &Path) -> Result<Self> {
        let check = || {
            let build = Build::read(binary)?;
            build.ensure_suits(optimizer).map(|()| build)
        };
        let build = check().with_context(|| format!("cannot optimize {}", binary.display()))?;
        Ok(Self {
            optimizer,
            binary: GivenBinary::open(binary)?,
            build,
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

    /// The file to optimize.
    pub(crate) fn binary(&self) -> &GivenBinary {
        &self.binary
    }

    /// Whether the profile is to be context-sensitive, as it is for a binary with pseudo-probes.
    pub(crate) fn needs_contexts(&self) -> bool {
        self.optimizer == Optimizer::Clang && self.build.has_probes
    }

    pub(super) fn needs_call_stacks(&self) -> bool {
        self.optimizer == Optimizer::Go || self.needs_contexts()
    }

    /// How to build with a compiler's profile that has been saved at the absolute path `profile`.
    pub(crate) fn build_flags(&self, profile: &Path) -> Option<BuildFlags> {
        let profile = profile.to_string_lossy();
        BuildFlags::new(self.optimizer, self.build.has_probes, &profile)
    }

    /// Exports the profile, and runs the tool on it. The binary is only read.
    pub(crate) fn make(&self, profiles: Profiles, user: &dyn User) -> Result<Product> {
        let Profiles {
            profile,
            symbolizer,
            ..
        } = profiles;
        self.binary.ensure_mapped(symbolizer)?;
        let in_binary = |hit: &&Hit| {
            let place = hit.site.place();
            place.is_some_and(|it| self.binary.is(symbolizer.binary(it.binary)))
        };
        let hits = profile.hits.iter().filter(in_binary);
        let samples = hits.map(|hit| hit.weight.samples).sum();
        let mut warnings = Vec::from_iter((samples < ENOUGH_SAMPLES).then(|| {
            format!(
                "the profile is too thin to trust: {} in the binary, and code that was missed is taken \
                 for cold; record a longer workload, for {ENOUGH_SAMPLES} or more",
                Quantity(samples, "sample").with_verb("is", "are")
            )
        }));
        let folder = Folder::new(user).context("cannot make a temporary folder")?;
        let made = match self.optimizer {
            Optimizer::Go => self.write_for_go(profiles, samples, &folder)?,
            _ => self.make_from_branches(profiles, &folder, &mut warnings)?,
        };
        let file = File::open(&made)?;
        ensure!(
            file.metadata()?.len() > 0,
            "the result is empty: no code that ran in {} has source lines",
            self.binary.path.display()
        );
        if self.optimizer == Optimizer::Bolt {
            let result = Arc::new(File::options().read(true).write(true).open(made)?);
            give_own_id(&result).context("cannot give BOLT's result a build ID of its own")?;
        }
        Ok(Product {
            file,
            samples,
            warnings,
        })
    }

    fn write_for_go(&self, profiles: Profiles, samples: u64, folder: &Folder) -> Result<PathBuf> {
        let Profiles { profile, span, .. } = profiles;
        let path = self.binary.path.display();
        ensure!(samples > 0, "the profile of {path} is empty");
        ensure!(
            profile.totals.with_call_stack > 0,
            "Go's compiler needs call stacks: record with `tracer run -g`"
        );
        let mut namer = StackNamer::new(profiles.symbolizer, true);
        folder.write("profile", |out| {
            pprof::write(profile, &mut namer, Some(&self.binary), span, out)
        })
    }

    fn make_from_branches(
        &self,
        profiles: Profiles,
        folder: &Folder,
        warnings: &mut Vec<String>,
    ) -> Result<PathBuf> {
        let (profile, symbolizer) = (profiles.profile, profiles.symbolizer);
        BinaryCounts::ensure_usable(profile)?;
        let choice = export::choose(profile, symbolizer, Some(&self.binary))?;
        warnings.extend(choice.notice);
        let counts = BinaryCounts::new(profile, symbolizer, choice.binary)?;
        if self.optimizer != Optimizer::Bolt {
            warnings.extend(lack_of_lines(profile, choice.binary));
        }
        let has_contexts = self.needs_contexts() && profiles.contexts.has_call_stacks();
        if self.needs_contexts() && !has_contexts {
            warnings.push("the profile has no calling contexts: record with -g".into());
        }
        let exported = folder.write("profile", |out| match self.optimizer {
            Optimizer::Bolt => bolt::write(&counts, out),
            Optimizer::Gcc => gcc::write(&counts, out),
            _ if has_contexts => profiles.contexts.write(&counts, out),
            _ => autofdo::write_llvm(&counts, out),
        })?;
        let Some(tool) = &self.tool else {
            return Ok(exported);
        };
        let result = folder.write("result", |_| Ok(()))?;
        let ([binary_flag, profile_flag, result_flag], others) = match self.optimizer {
            Optimizer::Bolt => (["", "-p=", "-o="], bolt_flags(tool)),
            _ if has_contexts => (
                ["--binary=", "--perfscript=", "--output="],
                vec![PORTABLE_FORMAT],
            ),
            _ => (
                ["--binary=", "--unsymbolized-profile=", "--output="],
                vec![PORTABLE_FORMAT],
            ),
        };
        let join = |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
        let mut arguments = vec![
            join(binary_flag, &self.binary.real_path),
            join(profile_flag, &exported),
            join(result_flag, &result),
        ];
        arguments.extend(others.into_iter().map(OsString::from));
        arguments.extend(self.tool_flags.iter().cloned());
        let said = tool.run(&arguments, folder.user)?;
        log::info!("{} {arguments:?}:\n{said}", tool.path().display());
        warnings.extend(unused_by_bolt(&said));
        Ok(result)
    }
}

/// BOLT blames the wrong binary for this, but tracer has made sure that it is the one that ran.
fn unused_by_bolt(said: &str) -> Option<String> {
    let (before, _) = said.split_once("high mismatch ratio")?;
    let share = before.rsplit_once('(')?.1.split_once(')')?.0;
    Some(format!(
        "BOLT could not use {share} of the profile, as happens in functions whose jumps it cannot \
         follow; with TRACER_LOG=info, --tool-flag=-v=1 names them"
    ))
}

fn bolt_flags(tool: &Tool) -> Vec<&'static str> {
    let functions = match tool.version() {
        Some(..BOLT_WITH_CDSORT) => "-reorder-functions=hfsort+",
        _ => "-reorder-functions=cdsort",
    };
    [&["-pa", functions][..], &BOLT_FLAGS].concat()
}

/// A binary can have source lines for a library that it was linked with, and none for its own code.
fn lack_of_lines(profile: &Profile, binary: &Binary) -> Option<String> {
    let (mut all, mut lacking) = (0.0, 0.0);
    for block in profile.blocks.iter().filter(|it| it.binary == binary.id()) {
        all += block.tally.count as f64;
        if binary.frames(block.start).is_empty() {
            lacking += block.tally.count as f64;
        }
    }
    (lacking > all / 4.0).then(|| {
        format!(
            "{:.0}% of the branches are in code without source lines, which the compiler cannot \
             match: build all of the program with the flags for recording",
            100.0 * lacking / all
        )
    })
}

/// A temporary folder whose files the tools can use. The folder itself stays this process's, so a
/// tool's user cannot put a link in the place of a file that root then reads.
struct Folder<'a> {
    folder: tempfile::TempDir,
    user: &'a dyn User,
}

impl<'a> Folder<'a> {
    fn new(user: &'a dyn User) -> io::Result<Self> {
        let folder = tempfile::TempDir::with_prefix("tracer-")?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        Ok(Self { folder, user })
    }

    fn write(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let path = self.folder.path().join(name);
        let create = || {
            let mut options = File::options();
            let file = options.write(true).create_new(true).mode(0o600).open(&path);
            let mut out = BufWriter::new(file?);
            write(&mut out)?;
            out.flush()?;
            self.user.share(out.get_ref())
        };
        create().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bolt_s_warning_keeps_its_share_and_loses_its_guess() {
        let count = "PERF2BOLT: traces mismatching disassembled function contents: 1879 (13.9%)\n";
        assert_eq!(unused_by_bolt(count), None);
        let said = format!("{count}\n !! WARNING !! This high mismatch ratio indicates (that)");
        let warning = unused_by_bolt(&said).unwrap();
        assert!(
            warning.starts_with("BOLT could not use 13.9% of"),
            "{warning}"
        );
    }
}
