//! How a store names a binary, which files it keeps for it, and how they are found again.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use super::reference::Description;
use super::{Binary, BinaryKind, BinaryRef, CacheFile, ProcessSerial, cache, kernel};
use crate::model::{
    BuildId, FileOffset, Inode, KERNEL_DSO, Mapping, Mode, Origin, Pid, RuntimeAddr, Task,
    Timestamp,
};

/// How the ID of a file without a build ID starts. Its device, inode and stamp follow.
const STAMP: &str = "stamp-";

/// `strip` keeps the build ID, so a store has this file beside the `elf` that has symbols.
const STRIPPED: &str = "stripped";

/// A place that has binaries by their IDs.
pub trait BinarySource: fmt::Debug {
    /// The path on this machine of one of a binary's files, such as `elf` or `debug`.
    fn file(&self, id: &str, name: &str) -> anyhow::Result<Option<PathBuf>>;
}

/// Asks `source` for a file by its name in the build-ID cache.
pub(super) fn find(
    source: &dyn BinarySource,
    id: &str,
    name: &str,
) -> anyhow::Result<Option<PathBuf>> {
    match source.file(id, name)? {
        None if name == "elf" => source.file(id, STRIPPED),
        found => Ok(found),
    }
}

/// The ID that stands for a key of the build-ID cache.
pub(super) fn id_of_key(key: &Path) -> String {
    match key.strip_prefix(".stamp") {
        Ok(stamp) => format!("{STAMP}{}", stamp.display()),
        Err(_) => key.iter().skip(1).map(|it| it.to_string_lossy()).collect(),
    }
}

impl Binary {
    /// Its build ID or, for a file that has none, what tells its versions apart.
    pub(crate) fn stored_id(&self) -> Option<String> {
        let is_placeless = self.kind() == BinaryKind::Kernel && self.description.anchor.is_none();
        match self.build_id() {
            _ if self.is_generated() || is_placeless => None,
            Some(id) => Some(id.to_string()),
            None if self.start_in_file() != 0 => None,
            None => Some(id_of_key(&cache::key_of(&self.mapping()?)?)),
        }
    }

    /// A library inside an archive has none, since its offsets are not those of the mapped file.
    pub(crate) fn files_to_store(&self) -> Vec<CacheFile> {
        match self.start_in_file() {
            0 => self.cache_files(),
            _ => Vec::new(),
        }
    }
}

impl CacheFile {
    pub(crate) fn stored_id(&self) -> String {
        id_of_key(&self.key)
    }

    pub(crate) fn stored_name(&self) -> &'static str {
        match self.name {
            "elf" if self.is_stripped() => STRIPPED,
            name => name,
        }
    }

    /// Like [`Self::copy_to`], but does not tell a whole fleet where this kernel is loaded.
    pub(crate) fn copy_to_store(&self, copy: &mut File) -> io::Result<()> {
        if self.name != "kallsyms" {
            return self.copy_to(copy);
        }
        let list = || kernel::visible_kallsyms().ok_or(io::ErrorKind::PermissionDenied);
        write_relative_kallsyms(list()?, copy)
    }
}

/// Writes the kernel's functions with their distances from `_text`, which comes first among them.
fn write_relative_kallsyms(list: impl Read + io::Seek, copy: impl Write) -> io::Result<()> {
    use io::{BufRead, Seek};
    let (mut list, mut copy) = (io::BufReader::new(list), BufWriter::new(copy));
    list.rewind()?;
    let mut base = None;
    for line in list.lines() {
        let line = line?;
        // A module's symbols have a fourth field.
        if let [address, kind @ ("T" | "t" | "W" | "w"), name] =
            Vec::from_iter(line.split_ascii_whitespace())[..]
            && let Ok(address) = u64::from_str_radix(address, 16)
            && let Some(distance) = address.checked_sub(*base.get_or_insert(address))
        {
            writeln!(copy, "{distance:016x} {kind} {name}")?;
        }
    }
    copy.flush()
}

impl BinaryRef {
    /// The binary that a store's row names. Both arguments are untrusted.
    pub(crate) fn stored(path: &str, id: Option<&str>) -> Self {
        let (build_id, inode) = (id.and_then(parse_build_id), id.and_then(parse_stamp));
        let is_in_kernel =
            path == KERNEL_DSO || build_id.is_some() && path.starts_with('[') && path != "[vdso]";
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
            // Any offset but zero says that the kernel's places count from `_text`.
            offset: FileOffset((path == KERNEL_DSO && id.is_some()).into()),
            executable: true,
            path: path.into(),
            build_id,
            inode,
            // Without an ID, nothing can confirm that a file on this machine is the one that ran.
            origin: match build_id.is_some() || inode.is_some() || is_in_kernel {
                true => Origin::Recorded,
                false => Origin::Live,
            },
        };
        Self {
            description: Description::of(&mapping, ProcessSerial::KERNEL).into(),
            mappings: [mapping].into(),
            perf_map: None,
        }
    }
}

fn parse_build_id(hex: &str) -> Option<BuildId> {
    let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..hex.len()).step_by(2).map(byte).collect();
    BuildId::new(&bytes?)
}

fn parse_stamp(id: &str) -> Option<Inode> {
    let [major, minor, number, stamp] =
        Vec::from_iter(id.strip_prefix(STAMP)?.split(['.', '-']))[..]
    else {
        return None;
    };
    Some(Inode {
        major: major.parse().ok()?,
        minor: minor.parse().ok()?,
        number: number.parse().ok()?,
        generation: u64::from(u32::from_str_radix(stamp, 16).ok()?) << 32,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_leads_back_to_itself_and_nowhere_else() {
        let id_after = |id| {
            let mapping = &BinaryRef::stored("/bin/app", Some(id)).mappings[0];
            cache::key_of(mapping).map(|key| id_of_key(&key))
        };
        for id in ["0123456789abcdef", "stamp-254.1-77-0badc0de"] {
            assert_eq!(id_after(id).as_deref(), Some(id));
        }
        for wrong in ["../../etc", "abc", "éé", "stamp-1.2-3-../x", ""] {
            assert_eq!(id_after(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn a_stored_kallsyms_hides_where_the_kernel_is() {
        let list = "0000000000001000 A percpu\nffffffff9a000000 T _text\nffffffff9a000040 t f\n\
                    ffffffff9b000000 D data\nffffffffc0001000 t g\t[module]\n";
        let mut copy = Vec::new();
        write_relative_kallsyms(io::Cursor::new(list), &mut copy).unwrap();
        assert_eq!(copy, b"0000000000000000 T _text\n0000000000000040 t f\n");
    }
}
