//! Reads the parts of a little-endian ELF file, each when it is asked for.

mod compression;
mod data;
pub(super) mod definition;
mod digest;
mod module;
mod plt;
mod strings;
mod symbols;

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::CStr;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian, Pod, pod};

pub(super) use digest::{known_digest, own_id_start};
pub(super) use strings::Strings;

use super::files::{self, Contents};
use crate::model::{Arch, BuildId, CodeDigest, FileOffset, Vaddr};

const LE: LittleEndian = LittleEndian;
type Elf32 = FileHeader32<LittleEndian>;
type Elf64 = FileHeader64<LittleEndian>;

/// The largest link to a debug file that is read. A real one holds little more than a path.
const MAX_LINK: u64 = 64 << 10;
const MAX_SECTION_NAMES: u64 = 16 << 20;
/// Small pieces are mostly asked for in order, so a read takes in the next ones too.
const READ_AHEAD: u64 = 2048;

/// A loadable segment: the stretch of the file that has an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    /// The address of its first byte.
    pub vaddr: Vaddr,
    /// Where that byte is in the file.
    pub offset: FileOffset,
    /// How many bytes the file holds of it.
    pub size: u64,
    /// How many bytes it takes up in memory.
    pub memory_size: u64,
    /// Whether it holds code.
    pub executable: bool,
}

/// A section's header.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    name: u32,
    kind: u32,
    flags: u64,
    link: u32,
    offset: u64,
    size: u64,
    align: u64,
    pub vaddr: Vaddr,
}

impl Section {
    pub(crate) fn addresses(&self) -> Range<u64> {
        self.vaddr.0..self.vaddr.0.saturating_add(self.size)
    }

    fn has(&self, flag: u32) -> bool {
        self.flags & u64::from(flag) != 0
    }
}

/// An ELF file whose headers have been read.
#[derive(Clone, Debug)]
pub(crate) struct Elf {
    pub contents: Contents,
    pub arch: Arch,
    pub build_id: Option<BuildId>,
    pub segments: Vec<Segment>,
    /// Its first instruction, if it is a program.
    pub entry: Vaddr,
    /// Not linked, as a kernel module is not: its symbols count from their sections.
    pub is_relocatable: bool,
    is_64: bool,
    digest: OnceCell<Option<CodeDigest>>,
    /// When the contents were written that the headers describe.
    modified: Cell<Option<SystemTime>>,
    last_read: RefCell<(FileOffset, Vec<u8>)>,
    sections: Vec<Section>,
    section_names: Vec<u8>,
}

impl Elf {
    pub(crate) fn parse(contents: Contents) -> Result<Self> {
        let header = contents
            .read(0, size_of::<Elf64>() as u64)
            .unwrap_or_default();
        ensure!(header.starts_with(&elf::ELFMAG), "not an ELF file");
        match header[4] {
            elf::ELFCLASS64 => Self::parse_as(Elf64::parse(&*header)?, contents),
            _ => Self::parse_as(Elf32::parse(&*header)?, contents),
        }
    }

    fn parse_as<H: FileHeader<Endian = LittleEndian>>(
        header: &H,
        contents: Contents,
    ) -> Result<Self> {
        header.endian()?;
        let modified = Cell::new(contents.modified());
        let programs: Vec<H::ProgramHeader> =
            read_table(&contents, header.e_phoff(LE).into(), header.e_phnum(LE))
                .context("bad program headers")?;
        // A program runs without section headers, so one with bad ones still has addresses.
        let sections: Vec<H::SectionHeader> =
            read_table(&contents, header.e_shoff(LE).into(), header.e_shnum(LE))
                .unwrap_or_default();

        let loadable = programs
            .iter()
            .filter(|program| program.p_type(LE) == elf::PT_LOAD);
        let segments = loadable.map(|program| Segment {
            vaddr: Vaddr(program.p_vaddr(LE).into()),
            offset: FileOffset(program.p_offset(LE).into()),
            size: program.p_filesz(LE).into(),
            memory_size: program.p_memsz(LE).into(),
            executable: program.p_flags(LE) & elf::PF_X != 0,
        });
        let sections: Vec<_> = sections
            .iter()
            .map(|section| Section {
                name: section.sh_name(LE),
                kind: section.sh_type(LE),
                flags: section.sh_flags(LE).into(),
                link: section.sh_link(LE),
                offset: section.sh_offset(LE).into(),
                size: section.sh_size(LE).into(),
                align: section.sh_addralign(LE).into(),
                vaddr: Vaddr(section.sh_addr(LE).into()),
            })
            .collect();
        let section_names = sections
            .get(usize::from(header.e_shstrndx(LE)))
            .and_then(|names| {
                contents
                    .read(names.offset, names.size.min(MAX_SECTION_NAMES))
                    .ok()
            });
        Ok(Self {
            arch: match header.e_machine(LE) {
                elf::EM_X86_64 => Arch::X86_64,
                elf::EM_386 => Arch::X86,
                elf::EM_AARCH64 => Arch::Arm64,
                _ => Arch::Unknown,
            },
            build_id: contents.build_id(),
            segments: segments.collect(),
            entry: Vaddr(header.e_entry(LE).into()),
            is_relocatable: header.e_type(LE) == elf::ET_REL,
            is_64: header.is_type_64(),
            digest: OnceCell::new(),
            modified,
            last_read: RefCell::default(),
            sections,
            section_names: section_names.unwrap_or_default(),
            contents,
        })
    }

    /// Whether the file has this build ID.
    pub(crate) fn is_build(&self, id: &BuildId) -> bool {
        self.build_id.is_some_and(|own| own.matches(id))
    }

    /// Where its build ID is in the file.
    pub(crate) fn place_of_build_id(&self) -> Option<Range<u64>> {
        let id = self.build_id?;
        let mut notes = self.sections.iter().filter(|it| it.kind == elf::SHT_NOTE);
        notes.find_map(|section| {
            let wanted = [b"GNU\0", id.as_bytes()].concat();
            let bytes = self.read(section).ok()?;
            let found = bytes.windows(wanted.len()).position(|it| it == wanted)?;
            let end = section.offset + (found + wanted.len()) as u64;
            Some(end - id.as_bytes().len() as u64..end)
        })
    }

    /// Goes by the segment that holds the byte, so neither the segments' alignment nor several
    /// mappings of one page matter.
    pub(crate) fn vaddr(&self, offset: FileOffset) -> Option<Vaddr> {
        self.segments.iter().find_map(|segment| {
            let into = offset
                .0
                .checked_sub(segment.offset.0)
                .filter(|&into| into < segment.size)?;
            segment.vaddr.0.checked_add(into).map(Vaddr)
        })
    }

    /// Where an address is in the file, and how many bytes of its segment are left from there.
    pub(crate) fn position(&self, vaddr: Vaddr) -> Option<(FileOffset, u64)> {
        self.segments.iter().find_map(|segment| {
            let into = vaddr
                .0
                .checked_sub(segment.vaddr.0)
                .filter(|&into| into < segment.size)?;
            Some((
                FileOffset(segment.offset.0.checked_add(into)?),
                segment.size - into,
            ))
        })
    }

    /// Whether this holds code, which a separate debug file does not.
    pub(crate) fn has_code(&self) -> bool {
        let is_hollow = |s: &Section| s.has(elf::SHF_EXECINSTR) && s.kind == elf::SHT_NOBITS;
        !self.sections.iter().any(is_hollow)
    }

    /// The section of this name, if the file holds its bytes.
    pub(crate) fn section(&self, name: &str) -> Option<&Section> {
        self.sections_called(name).next()
    }

    /// All sections of this name that have bytes. `.zdebug_x` is an old form of `.debug_x`.
    pub(crate) fn sections_called<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Section> {
        let old_name = name
            .strip_prefix(".debug")
            .map(|rest| format!(".zdebug{rest}"));
        self.sections.iter().filter(move |section| {
            let is_called = |name: &str| {
                let rest = self.name_from(section).strip_prefix(name.as_bytes());
                rest.is_some_and(|rest| rest.starts_with(&[0]))
            };
            section.kind != elf::SHT_NOBITS
                && (is_called(name) || old_name.as_deref().is_some_and(is_called))
        })
    }

    /// A section's name, followed by all later ones.
    fn name_from(&self, section: &Section) -> &[u8] {
        self.section_names
            .get(section.name as usize..)
            .unwrap_or_default()
    }

    pub(crate) fn has_dwarf(&self) -> bool {
        self.section(".debug_info").is_some()
    }

    /// The small ELF file in `.gnu_debugdata`, which lists the functions that `.dynsym` lacks.
    pub(crate) fn mini_debug_info(&self) -> Result<Option<Self>> {
        let unpack = |section| {
            let bytes = compression::mini_debug_info(&self.read(section)?)?;
            Self::parse(Contents::Unpacked(bytes.into()))
        };
        let unpacked = self.section(".gnu_debugdata").map(unpack);
        unpacked.transpose().context(".gnu_debugdata")
    }

    /// `size` bytes from `offset`, or all that are `left` of their segment or section if fewer.
    pub(crate) fn peek(&self, offset: FileOffset, size: u64, left: u64) -> Result<Vec<u8>> {
        let size = size.min(left);
        if size > READ_AHEAD {
            return self.bytes(offset, size);
        }
        let (start, bytes) = &mut *self.last_read.borrow_mut();
        let into = offset.0.checked_sub(start.0).map(|into| into as usize);
        if let Some(piece) = into.and_then(|into| bytes.get(into..)?.get(..size as usize)) {
            return Ok(piece.to_vec());
        }
        let ahead = self.bytes(offset, READ_AHEAD.min(left));
        (*start, *bytes) = (offset, ahead.or_else(|_| self.bytes(offset, size))?);
        Ok(bytes[..size as usize].to_vec())
    }

    /// Some of the file, unless another build has since been copied over it.
    fn bytes(&self, offset: FileOffset, size: u64) -> Result<Vec<u8>> {
        let bytes = self.contents.read(offset.0, size)?;
        if self.contents.modified() != self.modified.get() {
            let now = Self::parse(self.contents.clone())?;
            // `strip` keeps the build ID, but not the sections.
            let is_same = self.build_id.is_some_and(|id| now.is_build(&id))
                && now.section_names == self.section_names
                && now.fits(self.digest.get().copied().flatten());
            ensure!(is_same, "the file was overwritten");
            self.modified.set(now.modified.get());
        }
        Ok(bytes)
    }

    /// A section's bytes, decompressed.
    pub(crate) fn read(&self, section: &Section) -> Result<Vec<u8>> {
        let Some((mut unpacker, _)) = self.unpacker(section)? else {
            return self.read_part(section, 0, section.size);
        };
        let mut bytes = Vec::new();
        unpacker.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Some of a section, as the file stores it.
    pub(crate) fn read_part(&self, section: &Section, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.bytes(FileOffset(section.offset.saturating_add(offset)), size)
    }

    /// The size of a section in the file, which must hold all of it.
    pub(crate) fn stored_len(&self, section: &Section) -> Result<usize> {
        files::check_size(section.size)?;
        ensure!(
            section.offset.saturating_add(section.size) <= self.contents.len()?,
            "the file is cut short"
        );
        Ok(section.size as usize)
    }

    /// A reader of a section's unpacked bytes, if it is compressed.
    pub(crate) fn unpacker(&self, section: &Section) -> Result<Option<compression::Unpacker>> {
        let packed = || {
            self.stored_len(section)?;
            let stored = compression::Stored {
                elf: self.clone(),
                section: section.clone(),
                position: 0,
            };
            anyhow::Ok(BufReader::with_capacity(64 << 10, stored))
        };
        Ok(Some(match (section.has(elf::SHF_COMPRESSED), self.is_64) {
            (false, _) if self.name_from(section).starts_with(b".zdebug") => {
                compression::gnu(packed()?)?
            }
            (false, _) => return Ok(None),
            (true, true) => compression::standard::<Elf64>(packed()?)?,
            (true, false) => compression::standard::<Elf32>(packed()?)?,
        }))
    }

    /// The bytes of a section that holds little more than a path.
    pub(crate) fn small_section(&self, name: &str) -> Option<Vec<u8>> {
        let section = self.section(name).filter(|it| it.size <= MAX_LINK)?;
        self.read(section).ok()
    }

    /// What a section such as `.gnu_debuglink` holds: a file's name, and the bytes after it.
    pub(crate) fn link(&self, section: &str) -> Option<(Vec<u8>, Vec<u8>)> {
        let bytes = self.small_section(section)?;
        let name = CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes();
        Some((name.to_vec(), bytes[name.len() + 1..].to_vec()))
    }
}

fn read_table<T: Pod>(contents: &Contents, offset: u64, count: u16) -> Result<Vec<T>> {
    let bytes = contents.read(offset, u64::from(count) * size_of::<T>() as u64)?;
    Ok(entries(&bytes).to_vec())
}

/// As many whole entries as the bytes hold.
fn entries<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}
