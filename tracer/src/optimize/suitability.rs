//! Whether a binary was built in the way that an optimizer needs, and if not, which flag it lacks.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSection, ReadCache};

use super::{BuildFlags, Optimizer};
use crate::binary::open_regular;

/// The most of the `.comment` section that is read. It names the compilers, once each.
const MAX_COMMENT: u64 = 1 << 20;

/// What the sections of a binary say about its build.
#[derive(Clone, Debug)]
pub(super) struct Build {
    is_go: bool,
    is_from_bolt: bool,
    has_symbols: bool,
    has_relocations: bool,
    has_lines: bool,
    /// clang's pseudo-probes, which are meant for a context-sensitive profile.
    pub has_probes: bool,
    compilers: String,
}

/// Whether BOLT wrote the file.
pub(crate) fn is_from_bolt(path: &Path) -> bool {
    Build::read(path).is_ok_and(|build| build.is_from_bolt)
}

impl Build {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let cache = ReadCache::new(open_regular(path)?);
        let file = object::File::parse(&cache).ok();
        let file = file.context("it is not an ELF program or library")?;
        let has = |name| file.section_by_name(name).is_some();
        let comment = file.section_by_name(".comment");
        let comment = comment.filter(|it| it.size() <= MAX_COMMENT);
        let comment = comment.and_then(|it| it.data().ok()).unwrap_or_default();
        Ok(Self {
            is_go: has(".go.buildinfo") || has(".gopclntab"),
            is_from_bolt: has(".note.bolt_info"),
            has_symbols: has(".symtab"),
            has_relocations: has(".rela.text") || has(".crel.text"),
            has_lines: has(".debug_info") || has(".zdebug_info"),
            has_probes: has(".pseudo_probe"),
            compilers: String::from_utf8_lossy(comment).into(),
        })
    }

    pub(super) fn ensure_suits(&self, optimizer: Optimizer) -> Result<()> {
        ensure!(
            !self.is_from_bolt,
            "BOLT has already rewritten it: use the original"
        );
        match (optimizer, self.is_go) {
            (Optimizer::Go, true) => {
                ensure!(
                    self.has_symbols && self.has_lines,
                    "it has no symbols or no DWARF: build it without -ldflags=-s and -w, and do \
                     not strip it"
                );
                Ok(())
            }
            (Optimizer::Go, false) => bail!("it is not a Go program"),
            (_, true) => bail!("it is a Go program: use --with go"),
            (Optimizer::Bolt, _) => self.ensure_suits_bolt(),
            (compiler, _) => self.ensure_suits_compiler(compiler),
        }
    }

    fn ensure_suits_bolt(&self) -> Result<()> {
        let flag = match self.compiler() {
            Some(Optimizer::Rustc) => "RUSTFLAGS=-Clink-arg=-Wl,--emit-relocs",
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
        Ok(())
    }

    fn ensure_suits_compiler(&self, wanted: Optimizer) -> Result<()> {
        let name = |optimizer: Optimizer| format!("{optimizer:?}").to_lowercase();
        if let Some(found) = self.compiler()
            && !self.was_compiled_by(wanted)
        {
            bail!(
                "{} compiled none of it: use --with {}",
                name(wanted),
                name(found)
            );
        }
        let flags = BuildFlags::new(wanted, false, "").map(|it| it.recorded);
        ensure!(
            self.has_symbols && self.has_lines,
            "it has no symbols or no source lines: build it with `{}`, and do not strip it",
            flags.unwrap_or_default()
        );
        Ok(())
    }

    /// GCC comes last, since it compiled the start-up code of nearly every program.
    fn compiler(&self) -> Option<Optimizer> {
        let mut all = [Optimizer::Rustc, Optimizer::Clang, Optimizer::Gcc].into_iter();
        all.find(|&compiler| self.was_compiled_by(compiler))
    }

    fn was_compiled_by(&self, compiler: Optimizer) -> bool {
        self.compilers.contains(match compiler {
            Optimizer::Rustc => "rustc",
            Optimizer::Clang => "clang",
            _ => "GCC",
        })
    }
}
