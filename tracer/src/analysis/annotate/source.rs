//! Reads the source lines that DWARF names. Those names are untrusted.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::binary::open_regular;

/// A larger file is not shown.
const MAX_FILE: u64 = 32 << 20;
/// What has been read is forgotten when it comes to more than this.
const MAX_KEPT: u64 = 64 << 20;
/// Longer lines are cut to this many characters.
const MAX_LINE: usize = 200;

/// The source files that have been read.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    /// Where to look before the recorded path.
    folder: Option<PathBuf>,
    hidden: bool,
    files: HashMap<String, Vec<Box<str>>>,
    kept: u64,
}

impl Sources {
    /// Looks for each file in `folder` first, dropping one leading part of its recorded path at a
    /// time.
    pub(crate) fn new(folder: Option<PathBuf>) -> Self {
        Self {
            folder,
            ..Self::default()
        }
    }

    /// Reads no file at all.
    pub(crate) fn none() -> Self {
        Self {
            hidden: true,
            ..Self::default()
        }
    }

    /// The text of a line, counted from 1, without its indentation. Untrusted.
    pub(crate) fn line(&mut self, file: &str, line: u32) -> Option<&str> {
        if !self.hidden && !self.files.contains_key(file) {
            let text = self.read(Path::new(file)).unwrap_or_default();
            self.kept += text.len() as u64;
            if self.kept > MAX_KEPT {
                self.files.clear();
                self.kept = text.len() as u64;
            }
            let tidy = |line: &str| {
                let shown = line.trim().chars().take(MAX_LINE);
                shown.map(|c| if c == '\t' { ' ' } else { c }).collect()
            };
            let lines = text.trim_start_matches('\u{feff}').lines().map(tidy);
            self.files.insert(file.to_owned(), lines.collect());
        }
        let index = usize::try_from(line.checked_sub(1)?).ok()?;
        self.files.get(file)?.get(index).map(|line| &**line)
    }

    fn read(&self, recorded: &Path) -> Option<String> {
        let parts = Vec::from_iter(recorded.iter().filter(|part| *part != "/"));
        let moved = self.folder.iter().flat_map(|folder| {
            (0..parts.len()).map(|skipped| folder.join(PathBuf::from_iter(&parts[skipped..])))
        });
        moved
            .chain([recorded.to_owned()])
            .find_map(|path| read_text(&path))
    }
}

fn read_text(path: &Path) -> Option<String> {
    let file = open_regular(path).ok()?;
    let status = file.metadata().ok()?;
    // Without this check, a binary could name /etc/shadow as its source, and root would put that in
    // a report.
    let is_secret = nix::unistd::geteuid().is_root() && status.mode() & 0o004 == 0;
    if is_secret || status.len() > MAX_FILE {
        return None;
    }
    // The files of /proc have no length, and some never end.
    let mut bytes = Vec::new();
    file.take(status.len()).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
