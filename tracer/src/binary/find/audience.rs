//! Decides who may get a copy of a file: only those who could have read it where it is.

use std::fs::{File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::NixPath;

use super::search::below;

const READ: u32 = 0o4;
const SEARCH: u32 = 0o1;
/// Where a file must be reachable from: tracer's own root, or the host's if that is another.
const ROOTS: [&str; 2] = ["/", "/proc/1/root"];

/// Who will be able to read a copy.
#[derive(Clone, Debug)]
pub(crate) enum Audience {
    /// Those whom the user trusts with whatever tracer can read.
    Trusted,
    /// One user, such as the one who called sudo.
    User {
        /// Their ID.
        uid: u32,
        /// All their groups.
        groups: Vec<u32>,
    },
    /// People of whom nothing is known, such as the readers of a store.
    Anyone,
}

impl Audience {
    /// Whether they could read this file themselves. Unless it is their own, they must be able to
    /// reach it, which rules out a deleted file, a `memfd` and a file in a container.
    pub(crate) fn may_read(&self, file: &File) -> bool {
        let check = || {
            let found = file.metadata().ok()?;
            if self.owns(&found) {
                return Some(true);
            }
            let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
            let is_reached_from = |root: &&str| {
                let inside = |path| below(root.as_ref(), path);
                let mut folders = path.ancestors().skip(1);
                (inside(&path).symlink_metadata())
                    .is_ok_and(|it| (it.dev(), it.ino()) == (found.dev(), found.ino()))
                    && self.has_right(&inside(&path), READ)
                    && folders.all(|folder| self.has_right(&inside(folder), SEARCH))
            };
            Some(ROOTS.iter().any(is_reached_from))
        };
        matches!(self, Self::Trusted) || check().unwrap_or(false)
    }

    fn owns(&self, file: &Metadata) -> bool {
        matches!(self, Self::User { uid, .. } if *uid == file.uid())
    }

    fn has_right(&self, path: &Path, right: u32) -> bool {
        path.metadata().is_ok_and(|found| {
            let (of_group, of_others) = (right << 3, right);
            let needed = match self {
                Self::User { groups, .. } if groups.contains(&found.gid()) => of_group,
                Self::User { .. } => of_others,
                _ => of_group | of_others,
            };
            self.owns(&found) || found.mode() & needed == needed && !has_access_list(path)
        })
    }
}

/// An ACL can withhold what the mode grants.
fn has_access_list(path: &Path) -> bool {
    let name = c"system.posix_acl_access";
    // SAFETY: both strings end in a NUL, and with a size of zero nothing is written.
    let size = path.with_nix_path(|path| unsafe {
        libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0)
    });
    size.is_ok_and(|size| size > 0)
}
