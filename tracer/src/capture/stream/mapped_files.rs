//! Opens the file behind a mapping before it can be deleted or replaced, and checks by its inode
//! that it is the mapped file.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{self, Mode};
use nix::sys::statfs::{self, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};

use super::surroundings::Surroundings;
use crate::build_id;
use crate::capture::target::family::Family;
use crate::capture::{Limitation, descriptors};
use crate::model::{BuildId, Inode, Mapping, Origin, Stamp, Timestamp};

/// How many files are kept open after their last mapping has gone, in case they are mapped again.
const SPARE_FILES: usize = 64;

/// How many generations above a process that has ended are asked for their roots.
const MAX_ANCESTORS: usize = 4;

/// Opening a file with these flags has no side effects, even if it is a FIFO or a device.
const LOOK_ONLY: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// The files that were opened lately.
pub(crate) struct MappedFiles {
    files: HashMap<Inode, Opened>,
    surroundings: Surroundings,
    /// Counts look-ups, to tell which file was used last.
    clock: u64,
    /// Where to say that descriptors have run out. That is said only once.
    limitations: Option<mpsc::Sender<Limitation>>,
}

struct Opened {
    file: Arc<File>,
    build_id: Option<BuildId>,
    stamp: Stamp,
    used: u64,
}

impl MappedFiles {
    pub(crate) fn new(limitations: mpsc::Sender<Limitation>) -> Self {
        Self {
            files: HashMap::new(),
            surroundings: Surroundings::default(),
            clock: 0,
            limitations: Some(limitations),
        }
    }

    /// Fills in the mapping's origin and build ID. `now` is on the same clock as the mapping's time.
    pub(crate) fn attach(&mut self, mapping: &mut Mapping, family: &Family, now: Timestamp) {
        mapping.origin = Origin::Live;
        // A recording identifies the vDSO by its build ID. A 32-bit process has a different vDSO.
        if mapping.path.as_os_str() == "[vdso]" && mapping.range.start.0 >> 32 != 0 {
            mapping.build_id = build_id::of_vdso();
        }
        let Some(inode) = mapping.inode.filter(|inode| inode.number != 0) else {
            return;
        };
        self.clock += 1;
        // `cp` over an executable keeps its inode, so the time of the last write is checked too.
        if self
            .files
            .get(&inode)
            .is_none_or(|known| known.stamp != Stamp::of(&known.file))
        {
            self.close_spares(SPARE_FILES);
            let Some(file) = open(mapping, inode, family, &mut self.surroundings, now) else {
                mapping.inode = Some(inode.with_stamp(Stamp::UNREADABLE));
                return;
            };
            let (build_id, stamp) = (build_id::of_file(&file), Stamp::of(&file));
            // The file can still be found by its path, and verified by its build ID or stamp.
            if !self.make_room_for(&file) {
                mapping.build_id = build_id;
                mapping.inode = Some(inode.with_stamp(stamp));
                return;
            }
            self.files.insert(
                inode,
                Opened {
                    file: Arc::new(file),
                    build_id,
                    stamp,
                    used: 0,
                },
            );
        }
        if let Some(opened) = self.files.get_mut(&inode) {
            opened.used = self.clock;
            mapping.build_id = opened.build_id;
            mapping.inode = Some(inode.with_stamp(opened.stamp));
            mapping.origin = Origin::Opened(Arc::clone(&opened.file));
        }
    }

    /// Returns whether `file` may be kept open. If descriptors are short, another must be closed.
    fn make_room_for(&mut self, file: &File) -> bool {
        let before = self.files.len();
        if descriptors::is_from_reserve(file) {
            self.close_spares(0);
        }
        if !descriptors::is_from_reserve(file) || self.files.len() < before {
            return true;
        }
        if let Some(limitations) = self.limitations.take() {
            let limit = descriptors::limit();
            let _ = limitations.send(Limitation::OutOfDescriptors { limit });
        }
        false
    }

    /// Closes the files that no mapping needs, but for the `kept` that were used last.
    fn close_spares(&mut self, kept: usize) {
        let spares = self
            .files
            .iter()
            .filter(|(_, opened)| Arc::strong_count(&opened.file) == 1);
        let mut spares: Vec<_> = spares
            .map(|(inode, opened)| (opened.used, *inode))
            .collect();
        spares.sort_unstable_by_key(|(used, _)| *used);
        for (_, inode) in spares.iter().rev().skip(kept) {
            self.files.remove(inode);
        }
    }
}

fn open(
    mapping: &Mapping,
    inode: Inode,
    family: &Family,
    surroundings: &mut Surroundings,
    now: Timestamp,
) -> Option<File> {
    let look = |path: String| fcntl::open(path.as_str(), LOOK_ONLY, Mode::empty()).ok();
    let (start, end) = (mapping.range.start.0, mapping.range.end.0);
    let ids = [mapping.task.tid.0, mapping.task.pid.0];
    // These links lead to the mapped file even if it was deleted. The first needs CAP_SYS_ADMIN.
    let links = ids.map(|id| format!("/proc/{id}/map_files/{start:x}-{end:x}"));
    let links = links
        .into_iter()
        .chain([format!("/proc/{}/exe", mapping.task.pid)])
        .filter_map(look);

    // A path may lead to a newer file that was given the same inode number.
    let age = Duration::from_nanos(now.0.saturating_sub(mapping.time.0));
    let mapped_at = SystemTime::now()
        .checked_sub(age)
        .filter(|_| mapping.time != Timestamp(0));
    let is_older = |file: &File| {
        let changed = |it: Metadata| Duration::new(it.ctime() as u64, it.ctime_nsec() as u32);
        let since_epoch =
            mapped_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        since_epoch.is_none_or(|mapped| file.metadata().is_ok_and(|it| changed(it) <= mapped))
    };
    let is_mapped = |file: &File| is_inode(file, inode) && is_older(file);
    let below = |root: String| {
        let file = look_inside(&look(root)?, &mapping.path)?;
        Some(File::from(file)).filter(is_mapped)
    };
    let in_root_of = |pid| below(format!("/proc/{pid}/root"));
    // The root of a process that has ended cannot be reached, but is often another's too.
    let after_its_end = || {
        let ancestors = std::iter::successors(Some(mapping.task.pid), |&it| family.parent_of(it));
        let mut ancestors = ancestors.skip(1).take(MAX_ANCESTORS);
        let nearby = below("/".into()).or_else(|| ancestors.find_map(in_root_of));
        nearby.or_else(|| {
            let known = surroundings.survey(family);
            let by_handle = known.mounts.look_up(inode).map(File::from);
            let mut residents = known.residents.iter().copied();
            (by_handle.filter(is_mapped)).or_else(|| residents.find_map(in_root_of))
        })
    };

    let found = (links.map(File::from).find(|file| is_inode(file, inode)))
        .or_else(|| in_root_of(mapping.task.pid))
        .or_else(after_its_end)?;
    File::open(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()
}

/// Opens `path` as if `root` were the root folder, so that no link can lead out of it.
fn look_inside(root: &OwnedFd, path: &Path) -> Option<OwnedFd> {
    let confined = ResolveFlag::RESOLVE_IN_ROOT | ResolveFlag::RESOLVE_NO_MAGICLINKS;
    fcntl::openat2(
        root,
        path,
        OpenHow::new().flags(LOOK_ONLY).resolve(confined),
    )
    .ok()
}

fn is_inode(file: &File, inode: Inode) -> bool {
    // On overlayfs and Btrfs, `stat` gives a different device number than a mapping record does.
    let hides_device = || {
        let system = statfs::fstatfs(file).map(|it| it.filesystem_type());
        system.is_ok_and(|system| [OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC].contains(&system))
    };
    let device = stat::makedev(inode.major.into(), inode.minor.into());
    file.metadata().is_ok_and(|found| {
        found.is_file() && found.ino() == inode.number && (found.dev() == device || hides_device())
    })
}
