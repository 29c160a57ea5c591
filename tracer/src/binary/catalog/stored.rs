//! How a store names a binary, and which files it keeps for it.

use std::sync::Arc;

use super::reference::{Description, Identity};
use crate::binary::find::key::Key;
use crate::binary::find::source::STRIPPED;
use crate::binary::jit::map_source::Source;
use crate::binary::{Audience, Binary, BinaryKind, BinaryRef, CacheFile, ProcessSerial, Symbol};
use crate::model::{
    BPF_PREFIX, FileOffset, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr, Task, Timestamp,
};

impl Binary {
    /// Its path. The kernel's ends in the symbol that its places count from, unless that is `_text`.
    pub(crate) fn stored_path(&self) -> String {
        let anchor = self.description.anchor.as_deref();
        self.name().to_owned() + anchor.filter(|it| *it != "_text").unwrap_or_default()
    }

    /// Its [`Key`].
    pub(crate) fn stored_id(&self) -> Option<String> {
        let is_placeless = self.kind() == BinaryKind::Kernel && self.description.anchor.is_none();
        match self.build_id() {
            _ if self.is_generated() || is_placeless => None,
            id if self.start_in_file() != 0 => id.map(|id| id.to_string()),
            _ => Some(Key::of(&self.mapping()?)?.to_string()),
        }
    }

    /// A library inside an archive has none, since its offsets are not those of the mapped file.
    pub(crate) fn files_to_store(&self, includes_private: bool) -> Vec<CacheFile> {
        match self.start_in_file() {
            // No choice tells a whole fleet where this kernel is loaded.
            0 if includes_private && !self.is_kernel() => self.cache_files(&Audience::Trusted),
            0 => self.cache_files(&Audience::Anyone),
            _ => Vec::new(),
        }
    }
}

impl CacheFile {
    pub(crate) fn stored_id(&self) -> String {
        self.key.to_string()
    }

    pub(crate) fn stored_name(&self) -> &'static str {
        match self.name {
            "elf" if self.is_stripped() => STRIPPED,
            name => name,
        }
    }
}

impl BinaryRef {
    /// Generated code that has only these functions, as a store's rows name them. Untrusted.
    pub(crate) fn stored_generated(path: &str, functions: Vec<Arc<Symbol>>) -> Self {
        let description = Description {
            identity: Identity::Generated(ProcessSerial::next()),
            name: path.into(),
            kind: BinaryKind::Generated,
            ..Description::unloaded()
        };
        Self {
            description: description.into(),
            mappings: Arc::default(),
            perf_map: Some(Source::Listed(functions.into())),
        }
    }

    /// The binary that a store's row names. Both arguments are untrusted.
    pub(crate) fn stored(path: &str, id: Option<&str>) -> Self {
        let key = id.and_then(Key::parse);
        let (build_id, is_kernel) = (key.and_then(|it| it.build_id), path.starts_with(KERNEL_DSO));
        let is_module = |name: &str| name.starts_with(BPF_PREFIX) || build_id.is_some();
        let is_in_kernel =
            is_kernel || path != "[vdso]" && path.strip_prefix('[').is_some_and(is_module);
        let mapping = Mapping {
            time: Timestamp(0),
            task: Task::leader(if is_in_kernel { Pid::KERNEL } else { Pid(0) }),
            mode: if is_in_kernel {
                Mode::Kernel
            } else {
                Mode::User
            },
            // Only a 64-bit process's vDSO has an ID, and a high address says that it is that one.
            range: RuntimeAddr(u64::from(id.is_some()) << 32)..RuntimeAddr(u64::MAX),
            // Any offset but zero says that the kernel's places count from its anchor.
            offset: FileOffset((is_kernel && id.is_some()).into()),
            executable: true,
            path: path.into(),
            build_id,
            digest: key.and_then(|it| it.digest),
            inode: key.and_then(|it| it.inode),
            // Without an ID, nothing can confirm that a file on this machine is the one that ran.
            origin: match key.is_some() || is_in_kernel {
                true => Origin::Recorded,
                false => Origin::Live,
            },
        };
        Self::of_recorded(mapping)
    }
}
