//! Computes a file's [`CodeDigest`], and compares files by it.
//!
//! Recordings and stores hold digests, so a change to what is hashed would cost them their names.
//!
//! It covers the code, where that is in the file, and `.rodata`, `.data.rel.ro` and `.data`.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use object::elf;
use xxhash_rust::xxh64::xxh64;

use super::Elf;
use crate::binary::files::Contents;
use crate::model::CodeDigest;

/// The sections of constants and initial values. Tools that edit a linked file leave these alone.
const DATA_SECTIONS: [&str; 3] = [".rodata", ".data.rel.ro", ".data"];
/// The list of hashed files starts afresh at this length.
const MAX_REMEMBERED: usize = 1 << 13;

/// A file's device, inode, size and time of change. Unlike the time of writing, that cannot be set.
type FileVersion = [u64; 5];

/// A stretch of a file that is loaded at an address.
struct Piece {
    vaddr: u64,
    place: Range<u64>,
}

impl Piece {
    fn new(vaddr: u64, offset: u64, size: u64) -> Self {
        let place = offset..offset.saturating_add(size);
        Self { vaddr, place }
    }

    fn size(&self) -> u64 {
        self.place.end - self.place.start
    }
}

impl Elf {
    /// `None` for a debug file, and for a file that cannot be read. One version of a file is read
    /// only once, however many threads and mappings ask for it.
    pub(crate) fn digest(&self) -> Option<CodeDigest> {
        *self.digest.get_or_init(|| {
            let version = version_of(&self.contents);
            if let Some(known) = known_digest(&self.contents) {
                return Some(known);
            }
            let digest = self.hash(&self.contents)?;
            if let Some(version) = version.filter(|&it| Some(it) == version_of(&self.contents)) {
                let mut hashed = hashed();
                if hashed.len() >= MAX_REMEMBERED {
                    hashed.clear();
                }
                hashed.insert(version, digest);
            }
            Some(digest)
        })
    }

    /// Whether this can be the file that had `digest`, or its debug file.
    pub(crate) fn fits(&self, digest: Option<CodeDigest>) -> bool {
        let is_its_own =
            |it: &CodeDigest| version_of(&self.contents).map(hash_of) == Some(it.read_from);
        if let Some(own) = digest.filter(is_its_own) {
            self.digest.get_or_init(|| Some(own));
        }
        digest.is_none_or(|digest| match self.has_code() {
            true => self.digest() == Some(digest),
            false => shape_of(&self.code_pieces()) == digest.shape,
        })
    }

    /// Whether `fuller`, which has this file's build ID, has the names of this file's code.
    pub(crate) fn is_described_by(&self, fuller: &Self) -> bool {
        match (self.sections.is_empty(), self.has_code(), fuller.has_code()) {
            // `sstrip` leaves no sections, so those of the other file say what to compare.
            (true, ..) => fuller.hash(&self.contents) == fuller.digest(),
            (_, true, true) => self.digest() == fuller.digest(),
            _ => shape_of(&self.code_pieces()) == shape_of(&fuller.code_pieces()),
        }
    }

    /// Whether BOLT made it, and left it the ID that all results for the same input have.
    pub(crate) fn has_shared_id(&self) -> bool {
        let is_own_id = || {
            let (id, digest) = (self.build_id?, self.digest()?);
            let mut pairs = id.as_bytes().iter().zip(own_id_start(digest));
            Some(pairs.all(|(found, own)| *found == own))
        };
        let marks = [".note.bolt_info", ".bolt.org.text"];
        marks.iter().any(|it| self.section(it).is_some()) && is_own_id() == Some(false)
    }

    /// Sections are preferred, because `strip` changes the headers and the padding in a segment.
    fn code_pieces(&self) -> Vec<Piece> {
        let sections = self.sections.iter();
        let sections = sections.filter(|it| it.has(elf::SHF_EXECINSTR) && it.size != 0);
        let mut pieces =
            Vec::from_iter(sections.map(|it| Piece::new(it.vaddr.0, it.offset, it.size)));
        if pieces.is_empty() {
            let segments = self.segments.iter().filter(|it| it.executable);
            pieces.extend(segments.map(|it| Piece::new(it.vaddr.0, it.offset.0, it.size)));
        }
        pieces.sort_by_key(|it| it.vaddr);
        pieces
    }

    /// Hashes those bytes of `contents` that this file's headers point to.
    fn hash(&self, contents: &Contents) -> Option<CodeDigest> {
        let code = self.has_code().then(|| self.code_pieces())?;
        let read_from = version_of(contents).map_or(0, hash_of);
        let data = DATA_SECTIONS.iter().filter_map(|name| self.section(name));
        let data = Vec::from_iter(data.map(|it| Piece::new(it.vaddr.0, it.offset, it.size)));
        // Headers that list the same bytes again and again must not keep the reader busy.
        let sizes = code.iter().chain(&data).map(Piece::size);
        if sizes.fold(0, u64::saturating_add) > contents.len().ok()?.saturating_mul(2) {
            return None;
        }
        // Profiles count by file offset, so the same code at another offset is another binary.
        let offsets = code.iter().map(|it| it.place.start);
        let mut hash = offsets.fold(0, |hash, offset| xxh64(&offset.to_le_bytes(), hash));
        for Piece { vaddr, place } in code.iter().chain(&data) {
            let add = |offset: u64, block: &[u8]| {
                let address = vaddr.wrapping_add(offset - place.start);
                hash = xxh64(block, hash.wrapping_add(address));
                io::Result::Ok(())
            };
            contents.for_each_filled_block(place.clone(), add).ok()?;
        }
        Some(CodeDigest {
            contents: hash,
            shape: shape_of(&code),
            read_from,
        })
    }
}

/// The digest of a file that has been hashed, and has not changed since.
pub(crate) fn known_digest(contents: &Contents) -> Option<CodeDigest> {
    let version = version_of(contents)?;
    hashed().get(&version).copied()
}

fn hashed() -> MutexGuard<'static, BTreeMap<FileVersion, CodeDigest>> {
    static HASHED: Mutex<BTreeMap<FileVersion, CodeDigest>> = Mutex::new(BTreeMap::new());
    HASHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn version_of(contents: &Contents) -> Option<FileVersion> {
    let Contents::File(file) = contents else {
        return None;
    };
    let it = file.metadata().ok()?;
    Some([
        it.dev(),
        it.ino(),
        it.size(),
        it.ctime() as u64,
        it.ctime_nsec() as u64,
    ])
}

/// It is never zero.
fn hash_of(version: FileVersion) -> u32 {
    crc32fast::hash(version.map(u64::to_le_bytes).as_flattened()).max(1)
}

/// How the build ID of a result of `tracer optimize` starts. That shows that the ID is its alone.
pub(crate) fn own_id_start(digest: CodeDigest) -> [u8; 8] {
    digest.contents.to_be_bytes()
}

fn shape_of(code: &[Piece]) -> u32 {
    let words = code.iter().flat_map(|it| [it.vaddr, it.size()]);
    words.fold(0, |hash, word| xxh64(&word.to_le_bytes(), hash)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digests_that_users_have_stored_stay_valid() {
        // A header, and one segment that loads the four bytes after the program header as code.
        let mut file = b"\x7fELF\x02\x01\x01".to_vec();
        file.resize(16, 0);
        let header = [0x1_003e_0002, 0, 64, 0, 0x38_0040_0000_0000, 1];
        let segment = [0x5_0000_0001, 120, 0x1000, 0, 4, 4, 0];
        let words = header.into_iter().chain(segment);
        file.extend(words.flat_map(u64::to_le_bytes).chain(*b"code"));
        let digest = Elf::parse(Contents::Unpacked(file.into()))
            .unwrap()
            .digest();
        assert_eq!(digest.unwrap().to_string(), "57895b537945cdb81c47a8dc");
    }
}
