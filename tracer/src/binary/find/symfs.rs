//! Finds the files of a `--symfs` folder by build ID, whatever they are called.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::binary::files;
use crate::binary::notices::Notices;
use crate::build_id;
use crate::model::BuildId;

/// The folder may be a whole root file system, so only this many of its entries are looked at.
const MAX_ENTRIES: usize = 100_000;

/// The ELF files below a folder that have a build ID.
#[derive(Debug, Default)]
pub(crate) struct BuildIndex(Vec<(BuildId, PathBuf)>);

impl BuildIndex {
    /// Reads the shallowest folders first, and enters neither links nor other file systems.
    pub(crate) fn of(root: &Path, notices: &Notices) -> Self {
        let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
        let (own_device, mut index) = (device(root), Self::default());
        let (mut folders, mut seen) = (VecDeque::from([root.to_owned()]), 0);
        while let Some(folder) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MAX_ENTRIES {
                    notices.tell(format!(
                        "only {MAX_ENTRIES} entries of {} were searched by build ID; give --symfs a \
                         smaller folder if a file is missed",
                        root.display()
                    ));
                    return index;
                }
                let path = entry.path();
                if entry.file_type().is_ok_and(|it| it.is_dir()) {
                    folders.extend((device(&path) == own_device).then_some(path));
                } else if let Some(id) = files::open(&path)
                    .ok()
                    .and_then(|it| build_id::of_file(&it))
                {
                    index.0.push((id, path));
                }
            }
        }
        index
    }

    pub(crate) fn paths_of(&self, id: BuildId) -> impl Iterator<Item = PathBuf> {
        let matching = self.0.iter().filter(move |(own, _)| own.matches(&id));
        matching.map(|(_, path)| path.clone())
    }
}
