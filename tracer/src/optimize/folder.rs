//! The temporary files that tracer and the tools pass to each other.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::User;

/// A temporary folder whose files the tools can use. The folder itself stays this process's, so a
/// tool's user cannot put a link in the place of a file that root then reads.
pub(super) struct Folder<'a> {
    folder: tempfile::TempDir,
    pub user: &'a dyn User,
}

impl<'a> Folder<'a> {
    pub(super) fn new(user: &'a dyn User) -> io::Result<Self> {
        let folder = tempfile::TempDir::with_prefix("tracer-")?;
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
        Ok(Self { folder, user })
    }

    pub(super) fn write(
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

    /// A file for a tool to fill.
    pub(super) fn empty(&self, name: &str) -> Result<PathBuf> {
        self.write(name, |_| Ok(()))
    }
}

/// A tool's argument that ends in a path.
pub(super) fn joined(flag: &str, path: &Path) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_os_str()])
}

/// A text profile that a tool wrote. A name in it that is not UTF-8 then matches nothing.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(path)?).into())
}
