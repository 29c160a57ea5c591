//! Recognizes anonymous memory that is a copy of a file's code, at that code's own addresses.
//!
//! A program moves its text to huge pages by mapping anonymous memory over it and copying the code
//! back. A JIT can get the addresses of an unloaded library too, and the kernel reports both alike.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use procfs::process::{MMapPath, MemoryMap, Process as ProcEntry};

use super::tasks::Process;
use crate::binary::{self, BinaryKind};
use crate::build_id;
use crate::model::{FileOffset, Inode, Mapping, Origin, Pid, RuntimeAddr, Stamp};

const HUGE_PAGE: u64 = 2 << 20;
/// How many bytes are compared, at each of a few places.
const PROBE: u64 = 256;

/// Whether this could be a copy. libhugetlbfs keeps its copies in deleted files.
pub(super) fn may_be_copy(mapping: &Mapping) -> bool {
    let path = mapping.path.to_string_lossy();
    mapping.executable
        && mapping.task.pid != Pid::KERNEL
        && !mapping.range.is_empty()
        && (binary::is_anonymous(&path) && !mapping.is_elf() || path.contains("/libhugetlbfs.tmp."))
}

/// The file's mapping that `copy` has replaced, as far as both go.
pub(super) fn replaced(copy: &Mapping, process: &Process) -> Option<Mapping> {
    let mut covered = process.layout.code.overlapping(&copy.range);
    let (first, old) = covered.find(|(_, old)| old.binary().kind() == BinaryKind::File)?;
    let last = covered
        .filter(|(_, other)| other == old)
        .last()
        .map_or(first, |it| &it.0);
    let range = first.start.max(copy.range.start)..last.end.min(copy.range.end);
    let (binary, offset) = (old.binary(), old.place(range.start).offset);
    let is_live = !matches!(copy.origin, Origin::Recorded);
    let read = |into: u64| {
        let start = offset.0.checked_add(into)?;
        binary
            .code(FileOffset(start)..FileOffset(start.checked_add(PROBE)?))
            .ok()
    };
    // Where memory cannot be read, whole huge pages over the program's own code are taken for a
    // copy. Unlike a library, a program is never unloaded.
    let is_huge = (copy.range.start.0 | copy.range.end.0).is_multiple_of(HUGE_PAGE);
    let is_likely = is_huge && process.program == Some(binary.id());
    let is_copy = is_live
        .then(|| holds(copy.task.pid, &range, read))
        .flatten();
    is_copy.unwrap_or(is_likely).then_some(())?;
    Some(Mapping {
        time: copy.time,
        task: copy.task,
        offset: FileOffset(offset.0.checked_add(binary.start_in_file())?),
        range,
        path: old.path().into(),
        ..binary.mapping()?
    })
}

/// Whether a running process has in `range` what `read` gives for each offset into it. `None` if
/// its memory cannot be read.
fn holds(
    pid: Pid,
    range: &Range<RuntimeAddr>,
    read: impl Fn(u64) -> Option<Vec<u8>>,
) -> Option<bool> {
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let (length, mut has_matched) = (range.end.0 - range.start.0, false);
    for into in (0..8).map(|eighth| length / 8 * eighth) {
        let mut expected = read(into).unwrap_or_default();
        expected.truncate((length - into) as usize);
        let mut found = vec![0; expected.len()];
        memory
            .read_exact_at(&mut found, range.start.0 + into)
            .ok()?;
        if found != expected {
            return Some(false);
        }
        has_matched |= found.iter().any(|&byte| byte != 0);
    }
    Some(has_matched)
}

/// Finds the originals of copies that were made before the capture began. Their mappings are gone,
/// but those of the same file's other segments are on either side.
#[derive(Default)]
pub(super) struct Neighbours {
    /// The file mappings of the process that was asked about last.
    last: Option<(Pid, Vec<MemoryMap>)>,
}

impl Neighbours {
    pub(super) fn original(&mut self, copy: &Mapping) -> Option<Mapping> {
        let pid = copy.task.pid;
        self.last.take_if(|(known, _)| *known != pid);
        let (_, files) = self.last.get_or_insert_with(|| {
            let all = ProcEntry::new(pid.0).and_then(|it| it.maps());
            let is_file = |map: &MemoryMap| matches!(map.pathname, MMapPath::Path(_));
            (pid, all.into_iter().flatten().filter(is_file).collect())
        });
        let before = files.partition_point(|map| map.address.1 <= copy.range.start.0);
        let after = files.partition_point(|map| map.address.0 < copy.range.end.0);
        let sides = [files[..before].last(), files.get(after)];
        sides
            .into_iter()
            .flatten()
            .find_map(|side| beside(copy, side))
    }
}

fn beside(copy: &Mapping, side: &MemoryMap) -> Option<Mapping> {
    let (pid, (start, end)) = (copy.task.pid, side.address);
    let MMapPath::Path(path) = &side.pathname else {
        return None;
    };
    let file = binary::open_regular(format!("/proc/{pid}/map_files/{start:x}-{end:x}").as_ref());
    let file = Arc::new(file.ok()?);
    let segments = binary::segments_of(&file);
    // Two segments can share a page of the file, so each one that `side` may show is tried.
    let shown = side.offset..side.offset.saturating_add(end - start);
    let shown = segments
        .iter()
        .filter(|it| it.offset.0 < shown.end && shown.start < it.offset.0.saturating_add(it.size));
    let biases = shown.map(|it| {
        start
            .wrapping_sub(side.offset)
            .wrapping_add(it.offset.0)
            .wrapping_sub(it.vaddr.0)
    });
    let mut candidates = biases.flat_map(|bias| {
        let code = segments.iter().filter(|it| it.executable);
        code.map(move |it| (it, RuntimeAddr(it.vaddr.0.wrapping_add(bias))))
    });
    let (range, offset) = candidates.find_map(|(code, loaded)| {
        let end = RuntimeAddr(loaded.0.checked_add(code.size)?);
        let range = loaded.max(copy.range.start)..end.min(copy.range.end);
        let offset = code.offset.0.checked_add(range.start.0 - loaded.0)?;
        let read = |into| {
            let mut bytes = vec![0; PROBE as usize];
            file.read_exact_at(&mut bytes, offset.checked_add(into)?)
                .ok()
                .map(|()| bytes)
        };
        (!range.is_empty() && holds(pid, &range, read)?).then_some((range, offset))
    })?;
    let inode = Inode {
        major: side.dev.0 as u32,
        minor: side.dev.1 as u32,
        number: side.inode,
        generation: 0,
    };
    let original = Mapping {
        range,
        offset: FileOffset(offset),
        path: path.clone(),
        build_id: build_id::of_file(&file),
        inode: Some(inode.with_stamp(Stamp::of(&file))),
        origin: Origin::Opened(file),
        ..copy.clone()
    };
    Some(Mapping {
        digest: binary::digest_of_mapped(&original),
        ..original
    })
}
