//! Where the result of `tracer optimize` goes, without harm to the original.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::With;
use crate::binary::{Compiler, open_regular};
use crate::cli::invoker::Invoker;
use crate::cli::output::output_file::{self, Content};
use crate::optimize::Build;

/// A path that has been found writable.
pub(super) struct Output<'a> {
    path: &'a Path,
    content: Content,
    owner: Option<&'a Invoker>,
}

impl<'a> Output<'a> {
    /// Fails now if writing would fail after a long recording.
    pub(super) fn new(path: &'a Path, with: With, owner: Option<&'a Invoker>) -> Result<Self> {
        ensure!(
            path != Path::new("-") && path.metadata().ok().is_none_or(|it| it.is_file()),
            "cannot write {}: give -o the name of a file",
            path.display()
        );
        // The only program that is replaced is one that an earlier run can have made.
        let is_result = |build: Build| match with {
            With::Bolt => build.is_from_bolt,
            With::Cargo => build.was_compiled_by(Compiler::Rustc),
            _ => false,
        };
        let content = match Build::read(path).is_ok_and(is_result) {
            true => Content::Program,
            false => Content::Other,
        };
        drop(output_file::open(path, content, owner)?);
        Ok(Self {
            path,
            content,
            owner,
        })
    }

    /// An earlier result becomes `OUT.old`, so the original must not have that name.
    pub(super) fn ensure_spares(&self, original: &Path) -> Result<()> {
        let Ok(path) = self.path.canonicalize() else {
            return Ok(());
        };
        let old = path.with_added_extension("old");
        ensure!(
            !is_same_file(&old, original),
            "the previous {} would be kept as {}, which is the original: give -o another name",
            self.path.display(),
            old.display()
        );
        Ok(())
    }

    /// Copies the finished result. A program gets the permissions of its `original`.
    pub(super) fn write(&self, made: &Path, original: Option<&Path>) -> Result<()> {
        let (mut file, change) = output_file::open(self.path, self.content, self.owner)?;
        let mut fill = || {
            io::copy(&mut open_regular(made)?, &mut file)?;
            original.map_or(Ok(()), |it| file.set_permissions(permissions_of(it)?))
        };
        fill().with_context(|| format!("cannot write {}", self.path.display()))?;
        change.keep();
        Ok(())
    }
}

/// Those that a copy may have, which are without set-user-ID and the like.
pub(super) fn permissions_of(program: &Path) -> io::Result<Permissions> {
    Ok(Permissions::from_mode(program.metadata()?.mode() & 0o777))
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    let [a, b] = [a, b].map(|path| path.metadata().ok().map(|it| (it.dev(), it.ino())));
    a.is_some() && a == b
}
