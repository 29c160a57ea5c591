//! Whether a binary was built in the way that an optimizer needs, and if not, which flag it lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use object::{CompressionFormat, Object, ObjectSection, ReadCache};

use super::Optimizer;
use super::flags::{CLANG_PROBES, Mangling, RUSTC_BLOCKS, advice};
use crate::binary::{Binary, Compiler, InlineStacks, Producer, open_regular};
use crate::export::GivenBinary;
use crate::model::FileOffset;

/// The most of the `.comment` section that is read. It names the compilers, once each.
const MAX_COMMENT: u64 = 1 << 20;
/// The functions by which a program shows that it unwinds its stack.
const UNWINDING: [&str; 4] = [
    "__cxa_throw",
    "rust_eh_personality",
    "pthread_cancel",
    "pthread_exit",
];
/// The first GCC that reads the profile that tracer writes.
const OLDEST_GCC: u32 = 12;
/// The shares of the branches that a compiler cannot match, from which tracer warns and refuses.
const WORRYING: f64 = 0.25;
const HOPELESS: f64 = 0.75;

/// A program or library, and what its sections say about how it was built.
#[derive(Debug)]
pub(crate) struct Build {
    /// Where it is, and which recorded binaries it is.
    pub file: GivenBinary,
    pub(super) binary: Rc<Binary>,
    /// Whether BOLT wrote it.
    pub is_from_bolt: bool,
    has_translation: bool,
    is_go: bool,
    has_symbols: bool,
    has_relocations: bool,
    has_unwind_index: bool,
    pub(super) has_lines: bool,
    pub(super) has_compressed_lines: bool,
    /// clang's pseudo-probes, which mark each block whatever the optimizer does to its lines.
    pub(super) has_probes: bool,
    comment: String,
}

impl Build {
    /// Fails unless the file is an ELF program or library.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let cache = ReadCache::new(open_regular(path)?);
        let file = object::File::parse(&cache).ok();
        let file = file.context("it is not an ELF program or library")?;
        let has = |name| file.section_by_name(name).is_some();
        let is_compressed = |section: object::Section<_>| {
            (section.compressed_file_range()).is_ok_and(|it| it.format != CompressionFormat::None)
        };
        let comment = file.section_by_name(".comment");
        let comment = comment.filter(|it| it.size() <= MAX_COMMENT);
        let comment = comment.and_then(|it| it.data().ok()).unwrap_or_default();
        Ok(Self {
            file: GivenBinary::open(path)?,
            binary: Binary::of_file(path)?,
            is_from_bolt: has(".note.bolt_info") || has(".bolt.org.text"),
            has_translation: has(".note.bolt_bat"),
            is_go: has(".go.buildinfo") || has(".gopclntab"),
            has_symbols: has(".symtab"),
            has_relocations: has(".rela.text") || has(".crel.text"),
            has_lines: has(".debug_info") || has(".zdebug_info"),
            has_compressed_lines: file.sections().any(is_compressed),
            has_unwind_index: has(".eh_frame_hdr"),
            has_probes: has(".pseudo_probe"),
            comment: String::from_utf8_lossy(comment).into(),
        })
    }

    /// Its file name, since its folder may be a temporary one.
    pub(super) fn name(&self) -> &str {
        self.binary.short_name()
    }

    /// Checks an original.
    pub(super) fn ensure_suits(&self, optimizer: Optimizer) -> Result<()> {
        match (optimizer, self.is_go) {
            (Optimizer::Compiler(Compiler::Go), true) => {
                ensure!(
                    self.has_symbols && self.has_lines,
                    "it has no symbols or no DWARF: build it without -ldflags=-s and -w, and do \
                     not strip it"
                );
                Ok(())
            }
            (Optimizer::Compiler(Compiler::Go), false) => bail!("it is not a Go program"),
            (_, true) => bail!("it is a Go program: use --with go"),
            (Optimizer::Bolt, _) => self.ensure_suits_bolt(),
            (Optimizer::Compiler(compiler), _) => self.ensure_suits_compiler(compiler),
        }
    }

    /// Checks a recorded build that is not the original.
    pub(super) fn ensure_can_guide(&self, original: &Self, optimizer: Optimizer) -> Result<()> {
        ensure!(
            self.has_symbols,
            "it is stripped: give the file from before `strip` with --recorded"
        );
        if optimizer == Optimizer::Bolt {
            ensure!(
                self.has_translation || !self.is_from_bolt,
                "BOLT made it without -enable-bat, so its addresses lead nowhere: record the \
                 original, or a new result of `tracer optimize`"
            );
            return Ok(());
        }
        ensure!(
            self.has_probes == original.has_probes,
            "only one of it and {} has pseudo-probes: give {CLANG_PROBES} to both or to neither",
            original.name()
        );
        if optimizer == Optimizer::Compiler(Compiler::Rustc) {
            let mangling = Mangling::of(self);
            ensure!(
                mangling == Mangling::of(original),
                "its names are mangled in another way than those of {}: build that with {}",
                original.name(),
                mangling.flags().join(" ")
            );
        }
        self.ensure_suits(optimizer)
    }

    fn ensure_suits_bolt(&self) -> Result<()> {
        ensure!(
            !self.is_from_bolt,
            "BOLT has already rewritten it: give the original, or the next release, with --binary"
        );
        let flag = match self.compiler() {
            Some(Compiler::Rustc) => "`cargo rustc --release -- -Clink-arg=-Wl,--emit-relocs`",
            _ => "-Wl,--emit-relocs",
        };
        ensure!(
            self.has_symbols,
            "it is stripped, and BOLT needs symbols and relocations: link it with {flag}, and do \
             not strip it"
        );
        ensure!(
            self.has_relocations,
            "it has no relocations, without which BOLT cannot move functions: link it with {flag}"
        );
        // A static link leaves the index out, and only through that does BOLT's code unwind.
        let unwinds = || (self.binary.symbols()).any(|it| UNWINDING.contains(&&*it.linkage_name));
        ensure!(
            self.has_unwind_index || !unwinds(),
            "its exceptions would end the optimized program: link it with -Wl,--eh-frame-hdr"
        );
        Ok(())
    }

    fn ensure_suits_compiler(&self, wanted: Compiler) -> Result<()> {
        if let Some(found) = self.compiler().filter(|_| !self.was_compiled_by(wanted)) {
            bail!("{wanted} compiled none of it: use --with {found}");
        }
        let advice = advice(wanted);
        ensure!(
            self.has_symbols && self.has_lines,
            "it has no symbols or no source lines: {advice}, and do not strip it"
        );
        match (self.version_of(wanted), self.producers().first()) {
            (None, Some(Producer { compiler, .. })) => bail!(
                "all its source lines are from {compiler}: use --with {compiler}, or {advice}"
            ),
            (Some(version @ ..OLDEST_GCC), _) if wanted == Compiler::Gcc => bail!(
                "GCC {version} cannot read the profile: build it with GCC {OLDEST_GCC} or later, \
                 or use `tracer export --format gcov`"
            ),
            _ => Ok(()),
        }
    }

    /// The newest version of a compiler that has left source lines in it.
    pub(super) fn version_of(&self, compiler: Compiler) -> Option<u32> {
        let mut producers = self.producers().into_iter();
        producers
            .rfind(|it| it.compiler == compiler)
            .map(|it| it.version)
    }

    fn producers(&self) -> BTreeSet<Producer> {
        InlineStacks::new(&self.binary).producers().collect()
    }

    /// GCC comes last, since it compiled the start-up code of nearly every program.
    fn compiler(&self) -> Option<Compiler> {
        let mut all = [Compiler::Rustc, Compiler::Clang, Compiler::Gcc].into_iter();
        all.find(|&compiler| self.was_compiled_by(compiler))
    }

    /// Whether a compiler has made any part of it.
    pub(crate) fn was_compiled_by(&self, compiler: Compiler) -> bool {
        self.comment.to_lowercase().contains(&compiler.to_string())
    }
}

/// Why a compiler would not know some code again.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    NoLines,
    NoNames,
    MadeBy(Compiler),
}

/// Checks the code that ran, since a build can suit in one part and do its work in another. Returns
/// the warnings.
pub(super) fn ensure_code_suits(
    build: &Build,
    weights: &[(FileOffset, u64)],
    wanted: Compiler,
) -> Result<Vec<String>> {
    let (stacks, mut lost) = (InlineStacks::new(&build.binary), BTreeMap::new());
    let all = weights.iter().map(|it| it.1 as f64).sum::<f64>();
    for &(offset, weight) in weights {
        if let Some(obstacle) = obstacle(&build.binary, &stacks, offset, wanted) {
            *lost.entry(obstacle).or_insert(0.0) += weight as f64 / all;
        }
    }
    let (mut warnings, share) = (Vec::new(), lost.values().sum::<f64>());
    let worst = lost.iter().max_by(|a, b| a.1.total_cmp(b.1));
    if let Some((worst, _)) = worst.filter(|_| share > WORRYING) {
        let advice = advice(wanted);
        let reason = match worst {
            Obstacle::NoLines => format!("their code has no source lines: {advice}"),
            Obstacle::NoNames => {
                format!("the debug information lacks their functions' names: {advice}")
            }
            Obstacle::MadeBy(other) => format!("{other} compiled their code: use --with {other}"),
        };
        let (percent, name) = (100.0 * share, build.name());
        let warning = format!(
            "{wanted} cannot match {percent:.0}% of the branches in {name}, since {reason}"
        );
        ensure!(share < HOPELESS, warning);
        warnings.push(warning);
    }
    warnings.extend(
        better_flag(build, &stacks, weights, wanted)
            .map(|flag| format!("the profile gains more if both builds have {flag}")),
    );
    Ok(warnings)
}

fn obstacle(
    binary: &Binary,
    stacks: &InlineStacks,
    offset: FileOffset,
    wanted: Compiler,
) -> Option<Obstacle> {
    let Some(function) = stacks.at(offset).pop() else {
        return Some(Obstacle::NoLines);
    };
    if let Some(other) = stacks
        .producer_at(offset)
        .filter(|it| it.compiler != wanted)
    {
        return Some(Obstacle::MadeBy(other.compiler));
    }
    let is_mangled = binary
        .symbol(offset)
        .is_ok_and(|it| it.name != it.linkage_name);
    let lacks_name =
        is_mangled && wanted != Compiler::Gcc && function.linkage_name == function.source_name;
    (lacks_name || function.start_line.is_none()).then_some(Obstacle::NoNames)
}

/// The flag that would tell LLVM more about the blocks of one line, if the build lacks it.
fn better_flag(
    build: &Build,
    stacks: &InlineStacks,
    weights: &[(FileOffset, u64)],
    compiler: Compiler,
) -> Option<&'static str> {
    match compiler {
        Compiler::Clang => (!build.has_probes).then_some(CLANG_PROBES),
        Compiler::Rustc => {
            let function = |offset| build.binary.function(offset).map(|it| it.start);
            let ran = BTreeSet::from_iter(weights.iter().map(|it| function(it.0)));
            let mut has_blocks = false;
            stacks.for_each_place(|offset, row| {
                has_blocks |= row.discriminator() != 0 && ran.contains(&function(offset));
            });
            (!has_blocks).then_some(RUSTC_BLOCKS)
        }
        Compiler::Gcc | Compiler::Go => None,
    }
}
