//! What a binary is, in a form that can leave its thread and outlive its symbolizer.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::binary::jit::{jitdump, map_source, perf_map};
use crate::model::{BuildId, CodeDigest, Inode, KERNEL_DSO, Mapping, Origin, Pid, Stamp};

/// What sort of code a binary holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BinaryKind {
    /// An executable or a library.
    File,
    /// The library that the kernel maps into every process.
    Vdso,
    /// The kernel without its modules.
    Kernel,
    /// A kernel module.
    Module,
    /// The code that one process generated in anonymous memory.
    Generated,
    /// The generated code that a runtime has copied to a `jit-PID.dump`.
    JitDump,
}

/// A binary's identity, with all that is needed to find its bytes again. It is `Send` and `Sync`,
/// and cheap to clone. References to the same build are equal, whichever symbolizers made them.
///
/// [`Binary::to_ref`](crate::binary::Binary::to_ref) makes one, and
/// [`Symbolizer::adopt`](crate::process::Symbolizer::adopt) turns it back into a binary. A
/// reference from a live capture keeps the mapped file open, so the file may be deleted meanwhile.
#[derive(Clone, Debug)]
pub struct BinaryRef {
    pub(crate) description: Arc<Description>,
    pub(crate) mappings: Arc<[Mapping]>,
    pub(crate) perf_map: Option<map_source::Source>,
}

impl BinaryRef {
    /// The file of a mapping that belongs to no process in particular.
    pub(crate) fn of_recorded(mapping: Mapping) -> Self {
        Self {
            description: Description::of(&mapping, ProcessSerial::KERNEL).into(),
            mappings: [mapping].into(),
            perf_map: None,
        }
    }

    /// The path under which it was first mapped, or a name such as `[vdso]`. Untrusted.
    pub fn name(&self) -> &str {
        &self.description.name
    }

    /// The last part of [`Self::name`].
    pub fn short_name(&self) -> &str {
        self.description.short_name()
    }

    /// Its build ID, if the capture or recording gave one.
    pub fn build_id(&self) -> Option<BuildId> {
        self.description.build_id
    }

    /// What sort of code it holds.
    pub fn kind(&self) -> BinaryKind {
        self.description.kind
    }
}

impl PartialEq for BinaryRef {
    fn eq(&self, other: &Self) -> bool {
        self.description.identity == other.description.identity
    }
}

impl Eq for BinaryRef {}

impl Hash for BinaryRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.description.identity.hash(state);
    }
}

/// Numbers the traced processes. Unlike a PID it is never reused, and `exec` gives a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProcessSerial(u64);

impl ProcessSerial {
    /// Stands for the kernel, which is no process.
    pub(crate) const KERNEL: Self = Self(0);

    /// A number that no symbolizer in this program has used.
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Two mappings show the same binary if their identities are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Identity {
    Build {
        /// Padded with zeros, as older perf stores it.
        id: [u8; BuildId::MAX_LEN],
        anchor: Option<String>,
        digest: Option<CodeDigest>,
    },
    /// One version of a file that has no build ID.
    Stamped(Inode, Option<CodeDigest>),
    /// An open file with neither a build ID nor a stamp, by the address of its shared handle. The
    /// binary holds that handle, so the address is not reused.
    Handle(usize),
    /// Any other file.
    Path {
        path: Arc<str>,
        inode: Option<Inode>,
        /// The file at `path` was written after the recording.
        is_outdated: bool,
    },
    /// An ELF file at an offset of another file.
    Inside(Box<Identity>, u64),
    /// The generated code of a running process, or that which the rows of a store name.
    Generated(ProcessSerial),
    /// Recorded generated code. All recordings of one PID are named from the same perf map.
    RecordedGenerated(Pid),
}

/// The facts about a binary that never change.
#[derive(Debug)]
pub(crate) struct Description {
    pub identity: Identity,
    pub name: Arc<str>,
    pub build_id: Option<BuildId>,
    pub digest: Option<CodeDigest>,
    pub kind: BinaryKind,
    /// The symbol that the kernel's offsets count from. `None` for any other binary, and for a
    /// kernel that hid its addresses.
    pub anchor: Option<String>,
    /// Where it starts in the mapped file. That is zero unless it is inside another file.
    pub start: u64,
}

impl Description {
    /// Describes the binary that `process` has mapped.
    pub(crate) fn of(mapping: &Mapping, process: ProcessSerial) -> Self {
        let (path, pid) = (mapping.path.to_string_lossy(), mapping.task.pid);
        let (kind, name): (_, Arc<str>) = match &*path {
            path if pid == Pid::KERNEL && path.starts_with(KERNEL_DSO) => {
                (BinaryKind::Kernel, KERNEL_DSO.into())
            }
            path if pid == Pid::KERNEL => (BinaryKind::Module, path.into()),
            path if !mapping.is_elf() && perf_map::is_anonymous(path) => {
                (BinaryKind::Generated, map_source::path_of(pid).into())
            }
            path @ "[vdso]" => (BinaryKind::Vdso, path.into()),
            path if mapping.build_id.is_none() && jitdump::is_dump(path) => {
                (BinaryKind::JitDump, path.into())
            }
            path => (BinaryKind::File, path.into()),
        };
        let has_anchor = kind == BinaryKind::Kernel && mapping.offset.0 != 0;
        let anchor = has_anchor.then(|| match &path[KERNEL_DSO.len()..] {
            "" => "_text".to_owned(),
            symbol => symbol.to_owned(),
        });
        let identity = match (kind, mapping.build_id, &mapping.origin) {
            (BinaryKind::Generated, _, Origin::Recorded) => Identity::RecordedGenerated(pid),
            (BinaryKind::Generated, ..) => Identity::Generated(process),
            // Recordings give a 32-bit process's vDSO the build ID of the 64-bit one.
            (BinaryKind::Vdso, ..) if mapping.range.start.0 >> 32 == 0 => {
                Identity::of_path("[vdso32]", None)
            }
            (_, Some(id), _) => Identity::of_build(id, anchor.clone(), mapping.digest),
            (_, None, _) => Identity::without_build_id(mapping, &path),
        };
        Self {
            identity,
            name,
            build_id: mapping.build_id,
            digest: mapping.digest,
            kind,
            anchor,
            start: 0,
        }
    }

    /// Describes an ELF file that is inside this one, at the offset `start`.
    pub(crate) fn of_inner(self, start: u64, build_id: Option<BuildId>) -> Self {
        Self {
            identity: Identity::Inside(self.identity.into(), start),
            build_id,
            digest: None,
            start,
            ..self
        }
    }

    /// Stands for any binary that a live capture has unloaded.
    pub(crate) fn unloaded() -> Self {
        const NAME: &str = "[unloaded]";
        Self {
            identity: Identity::of_path(NAME, None),
            name: NAME.into(),
            build_id: None,
            digest: None,
            kind: BinaryKind::File,
            anchor: None,
            start: 0,
        }
    }

    pub(crate) fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// Whether the file at the recorded path is known to be newer than the recording.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(
            self.identity,
            Identity::Path {
                is_outdated: true,
                ..
            }
        )
    }
}

impl Identity {
    fn of_build(build_id: BuildId, anchor: Option<String>, digest: Option<CodeDigest>) -> Self {
        let mut id = [0; BuildId::MAX_LEN];
        id[..build_id.as_bytes().len()].copy_from_slice(build_id.as_bytes());
        Self::Build { id, anchor, digest }
    }

    fn of_path(path: &str, inode: Option<Inode>) -> Self {
        Self::Path {
            path: path.into(),
            inode,
            is_outdated: false,
        }
    }

    fn without_build_id(mapping: &Mapping, path: &str) -> Self {
        let inode = mapping.inode.unwrap_or_default();
        match (inode.stamp(), &mapping.origin) {
            // Mappings that were read from /proc lack the kernel's generation, so it is left out.
            (Some(stamp), _) if stamp != Stamp::UNREADABLE => Self::Stamped(
                Inode {
                    generation: 0,
                    ..inode
                }
                .with_stamp(stamp),
                mapping.digest,
            ),
            (_, Origin::Opened(file)) => Self::Handle(Arc::as_ptr(file).addr()),
            _ => Self::of_path(path, mapping.inode),
        }
    }
}
