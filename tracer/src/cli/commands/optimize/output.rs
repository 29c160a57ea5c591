//! Where the result of `tracer optimize` goes, without harm to the original.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::invoker::Invoker;
use crate::cli::output::output_file::{self, Change, Content};
use crate::optimize::{Job, Optimizer, is_from_bolt};

/// A path that has been found writable.
pub(super) struct Output<'a> {
    path: &'a Path,
    content: Content,
    owner: Option<&'a Invoker>,
}

impl<'a> Output<'a> {
    /// Fails now if writing would fail after a long recording.
    pub(super) fn new(
        path: &'a Path,
        optimizer: Optimizer,
        owner: Option<&'a Invoker>,
    ) -> Result<Self> {
        ensure!(
            path != Path::new("-") && path.metadata().ok().is_none_or(|it| it.is_file()),
            "cannot write {}: give -o the name of a file",
            path.display()
        );
        // The only program that is replaced is the result of an earlier run.
        let content = match optimizer == Optimizer::Bolt && is_from_bolt(path) {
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

    /// Writes the whole file and closes it. It is removed again unless the change is kept.
    pub(super) fn write(&self, mut made: &File, job: &Job) -> Result<Change> {
        let (mut file, change) = output_file::open(self.path, self.content, self.owner)?;
        let mut fill = || {
            io::copy(&mut made, &mut file)?;
            if job.optimizer() == Optimizer::Bolt {
                let mode = job.binary().real_path.metadata()?.mode() & 0o777;
                file.set_permissions(Permissions::from_mode(mode))?;
            }
            io::Result::Ok(())
        };
        fill().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(change)
    }
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    let [a, b] = [a, b].map(|path| path.metadata().ok().map(|it| (it.dev(), it.ino())));
    a.is_some() && a == b
}
