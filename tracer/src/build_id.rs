//! Reads GNU build IDs from ELF notes. Of a file, it reads only the headers and the notes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID, PT_NOTE, SHT_NOTE};
use object::read::elf::{FileHeader, Note, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian, Pod, pod};

use crate::model::BuildId;
use crate::pmu::vdso;

const LE: LittleEndian = LittleEndian;
/// Notes are small and few. These limits stop a hostile file from causing gigabytes of reads.
const MAX_NOTE_BYTES: u64 = 64 << 10;
const MAX_NOTE_AREAS: usize = 64;

/// Returns exactly `size` bytes from `offset`, or `None`.
type ReadAt<'a> = &'a dyn Fn(u64, usize) -> Option<Vec<u8>>;

/// The build ID of an ELF file.
pub(crate) fn of_file(file: &File) -> Option<BuildId> {
    of_elf(&|offset, size| {
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    })
}

/// The build ID of an ELF file that is held in memory.
pub(crate) fn of_image(image: &[u8]) -> Option<BuildId> {
    of_elf(&|offset, size| Some(image.get(offset as usize..)?.get(..size)?.to_vec()))
}

/// The build ID of the vDSO that the kernel gives to 64-bit processes.
pub(crate) fn of_vdso() -> Option<BuildId> {
    static ID: LazyLock<Option<BuildId>> = LazyLock::new(|| of_image(vdso::own()?));
    *ID
}

/// The build ID in a file of bare notes, as sysfs has for the kernel and its modules.
pub(crate) fn in_notes_file(path: &str) -> Option<BuildId> {
    in_notes(&std::fs::read(path).ok()?, 4)
}

/// The build ID of an ELF file that `read` gives pieces of.
pub(crate) fn of_elf(read: ReadAt) -> Option<BuildId> {
    let header = read(0, size_of::<FileHeader64<LittleEndian>>())?;
    match FileHeader64::parse(&*header) {
        Ok(header) => in_note_areas(header, read),
        Err(_) => in_note_areas(FileHeader32::parse(&*header).ok()?, read),
    }
}

/// Looks in the note sections, then in the note segments. Either table can be missing or lie
/// anywhere: a kernel module has no segments, `sstrip` removes the sections, and BOLT moves the
/// program headers megabytes into the file, where the kernel's own reader does not find them.
fn in_note_areas<H: FileHeader<Endian = LittleEndian>>(
    header: &H,
    read: ReadAt,
) -> Option<BuildId> {
    header.endian().ok()?;
    let sections = table::<H::SectionHeader>(read, header.e_shoff(LE).into(), header.e_shnum(LE));
    let segments = table::<H::ProgramHeader>(read, header.e_phoff(LE).into(), header.e_phnum(LE));
    let in_area = |[offset, size, alignment]: [H::Word; 3]| {
        let notes = read(offset.into(), size.into().min(MAX_NOTE_BYTES) as usize)?;
        in_notes(&notes, alignment.into())
    };
    let sections = sections.iter().filter(|it| it.sh_type(LE) == SHT_NOTE);
    let sections = sections.map(|it| [it.sh_offset(LE), it.sh_size(LE), it.sh_addralign(LE)]);
    let segments = segments.iter().filter(|it| it.p_type(LE) == PT_NOTE);
    let segments = segments.map(|it| [it.p_offset(LE), it.p_filesz(LE), it.p_align(LE)]);
    sections
        .take(MAX_NOTE_AREAS)
        .chain(segments.take(MAX_NOTE_AREAS))
        .find_map(in_area)
}

/// A table of headers. It is empty if it cannot be read.
fn table<T: Pod>(read: ReadAt, offset: u64, count: u16) -> Vec<T> {
    let bytes = read(offset, usize::from(count) * size_of::<T>()).unwrap_or_default();
    pod::slice_from_all_bytes(&bytes)
        .unwrap_or_default()
        .to_vec()
}

fn in_notes(notes: &[u8], alignment: u64) -> Option<BuildId> {
    let notes = NoteIterator::<FileHeader64<_>>::new(LE, alignment, notes).ok()?;
    let is_id = |note: &Note<_>| note.name() == ELF_NOTE_GNU && note.n_type(LE) == NT_GNU_BUILD_ID;
    BuildId::new(notes.map_while(Result::ok).find(is_id)?.desc())
}
