//! A stretch of an address space and the file behind it.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{CodeDigest, FileOffset, Mode, RuntimeAddr, Task, Timestamp};

/// The name under which the kernel's own code is shown.
pub(crate) const KERNEL_DSO: &str = "[kernel.kallsyms]";
/// The running kernel's list of its symbols.
pub(crate) const KALLSYMS: &str = "/proc/kallsyms";
/// How the kernel's names for BPF code start. Each function is mapped like a module of that name.
pub(crate) const BPF_PREFIX: &str = "bpf_";

/// A mapping as the kernel reports it.
///
/// The kernel and its modules follow perf's convention: they belong to [`Pid::KERNEL`](super::Pid),
/// and the kernel's path is `[kernel.kallsyms]` followed by a symbol (`_text`) whose address is `offset`.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// When it was made.
    pub time: Timestamp,
    /// Who made it.
    pub task: Task,
    /// Whose address space it is in.
    pub mode: Mode,
    /// The addresses that it covers.
    pub range: Range<RuntimeAddr>,
    /// The place in the file that the first address shows.
    pub offset: FileOffset,
    /// Whether it holds code.
    pub executable: bool,
    /// The path in the task's mount namespace, or a name such as `[vdso]` or `//anon`. Untrusted.
    pub path: PathBuf,
    /// The file's build ID, if known.
    pub build_id: Option<BuildId>,
    /// The digest of the file's code, if known. A [session](crate::session) adds it to the mappings
    /// of a capture.
    pub digest: Option<CodeDigest>,
    /// The file's inode, if known.
    pub inode: Option<Inode>,
    /// Where to get the file's contents.
    pub origin: Origin,
}

impl Mapping {
    /// Whether the file is known to be ELF, whatever its path suggests.
    pub(crate) fn is_elf(&self) -> bool {
        self.build_id.is_some() || self.digest.is_some()
    }
}

/// How a mapping's contents can be had.
#[derive(Clone, Debug)]
pub enum Origin {
    /// Read from a recording: the file has to be found by path and build ID.
    Recorded,
    /// Captured live, and this is the very file that is mapped, whatever became of its path. All
    /// mappings of one file share the handle, so read it with positioned reads.
    Opened(Arc<File>),
    /// Captured live, with no file: the kernel, the vDSO, anonymous memory, or a file that could
    /// not be had. Whatever is at `path` now must not stand in for it.
    Live,
}

/// A file's identity on the machine that mapped it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Inode {
    /// The device's major number.
    pub major: u32,
    /// The device's minor number.
    pub minor: u32,
    /// The inode number.
    pub number: u64,
    /// Tells apart files that had the same number in turn. Zero if unknown. A capture puts a
    /// checksum of the file's size and modification time in the upper 32 bits.
    pub generation: u64,
}

/// An ELF build ID, cut to the 20 bytes that perf.data can hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BuildId {
    bytes: [u8; Self::MAX_LEN],
    len: u8,
}

impl BuildId {
    /// The longest ID that is kept whole.
    pub(crate) const MAX_LEN: usize = 20;

    /// An ID from its bytes. One of only zeros is perf's way to say that there is none.
    pub fn new(id: &[u8]) -> Option<Self> {
        let id = &id[..id.len().min(Self::MAX_LEN)];
        let mut bytes = [0; Self::MAX_LEN];
        bytes[..id.len()].copy_from_slice(id);
        (bytes != [0; Self::MAX_LEN]).then_some(Self {
            bytes,
            len: id.len() as u8,
        })
    }

    /// The ID's bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    /// Whether both name one build. Older perf pads short IDs with zeros, so length does not count.
    pub fn matches(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes()
            .iter()
            .try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
