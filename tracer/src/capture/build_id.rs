//! Reads build IDs from ELF notes, and no more of a file than that takes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID, PT_NOTE};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use object::{Endianness, Object, read::elf::Note};

use crate::model::BuildId;
use crate::pmu::vdso;

/// How much is read of a file's start, for its program headers, and of each note segment.
const MOST_BYTES: u64 = 8 << 10;

/// The build ID of an executable or library.
pub fn of_file(file: &File) -> Option<BuildId> {
    let start = read(file, 0, MOST_BYTES)?;
    in_segments::<FileHeader64<_>>(file, &start)
        .or_else(|| in_segments::<FileHeader32<_>>(file, &start))
}

/// The build ID in a file of bare notes, as sysfs has for the kernel and its modules.
pub fn in_notes_file(path: &str) -> Option<BuildId> {
    in_notes(&std::fs::read(path).ok()?, 4)
}

/// The build ID of the vDSO that the kernel gives to 64-bit processes.
pub fn of_vdso() -> Option<BuildId> {
    static ID: LazyLock<Option<BuildId>> = LazyLock::new(|| {
        let image = object::File::parse(vdso::own()?).ok()?;
        BuildId::new(image.build_id().ok()??)
    });
    *ID
}

fn in_segments<Elf: FileHeader<Endian = Endianness>>(file: &File, start: &[u8]) -> Option<BuildId> {
    let header = Elf::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, start).ok()?.iter();
    segments
        .filter(|segment| segment.p_type(endian) == PT_NOTE)
        .find_map(|segment| {
            let (offset, len) = segment.file_range(endian);
            in_notes(&read(file, offset, len)?, segment.p_align(endian).into())
        })
}

fn in_notes(notes: &[u8], alignment: u64) -> Option<BuildId> {
    let endian = Endianness::default();
    let notes = NoteIterator::<FileHeader64<_>>::new(endian, alignment, notes).ok()?;
    let is_id =
        |note: &Note<_>| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID;
    BuildId::new(notes.map_while(Result::ok).find(is_id)?.desc())
}

fn read(file: &File, offset: u64, len: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; len.min(MOST_BYTES) as usize];
    let len = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(len);
    Some(bytes)
}
