//! Reads a section of DWARF a page at a time, so that only the units that samples touch are read.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use gimli::{LittleEndian, ReaderOffsetId};

use crate::binary::elf::{Elf, Section};
use crate::binary::files::Contents;

/// DWARF that is read as it is needed.
pub(crate) type PagedDwarf = gimli::Dwarf<PagedReader>;

const PAGE: usize = 16 << 10;
/// One section keeps this many pages. The page that was read first gives way to a new one.
const MOST_PAGES: usize = 2048;
/// A compressed section cannot be read from its middle. One that is larger than this is unpacked
/// into a temporary file, and a smaller one into memory.
const MOST_UNPACKED_IN_MEMORY: u64 = 4 << 20;

/// Reads `size` bytes from an offset in the section.
type ReadAt = Box<dyn Fn(u64, u64) -> Result<Vec<u8>>>;

struct Pages {
    read: ReadAt,
    len: usize,
    cache: RefCell<Cache>,
    /// Once this is set, an address of zero is moved unless it is in one of these ranges.
    true_zeros: OnceCell<Vec<Range<usize>>>,
}

struct Cache {
    /// A page that has not been read is empty.
    pages: Vec<Box<[u8]>>,
    order: VecDeque<usize>,
}

/// A part of a section, as gimli reads it.
#[derive(Clone)]
pub(crate) struct PagedReader {
    pages: Rc<Pages>,
    start: usize,
    end: usize,
}

impl PagedReader {
    pub(crate) fn of_bytes(bytes: Vec<u8>) -> Self {
        let len = bytes.len();
        Self::new(
            len,
            Box::new(move |offset, size| Ok(bytes[offset as usize..][..size as usize].to_vec())),
        )
    }

    pub(crate) fn of_section(elf: &Elf, section: &Section) -> Result<Self> {
        let Some((mut unpacker, size)) = elf.unpacker(section)? else {
            let (elf, section) = (elf.clone(), section.clone());
            let len = elf.stored_len(&section)?;
            return Ok(Self::new(
                len,
                Box::new(move |offset, size| elf.read_part(&section, offset, size)),
            ));
        };
        if size > MOST_UNPACKED_IN_MEMORY
            && let Ok(mut file) = tempfile::tempfile()
        {
            let len = io::copy(
                &mut io::BufReader::with_capacity(1 << 18, unpacker),
                &mut file,
            )? as usize;
            let contents = Contents::from(file);
            return Ok(Self::new(
                len,
                Box::new(move |offset, size| Ok(contents.read(offset, size)?)),
            ));
        }
        let mut bytes = Vec::new();
        unpacker.read_to_end(&mut bytes)?;
        Ok(Self::of_bytes(bytes))
    }

    /// Frees the pages that have been read so far.
    pub(crate) fn forget_pages(&self) {
        let Cache { pages, order } = &mut *self.pages.cache.borrow_mut();
        order.drain(..).for_each(|it| pages[it] = Box::default());
    }

    fn new(len: usize, read: ReadAt) -> Self {
        let cache = RefCell::new(Cache {
            pages: vec![Box::default(); len.div_ceil(PAGE)],
            order: VecDeque::new(),
        });
        Self {
            pages: Rc::new(Pages {
                read,
                len,
                cache,
                true_zeros: OnceCell::new(),
            }),
            start: 0,
            end: len,
        }
    }

    /// From now on, an address of zero reads as one that no code has, except in `kept`: ranges of
    /// the section, in order. [`discarded`](super::discarded) says why.
    pub(super) fn move_zeros(&self, kept: Vec<Range<usize>>) {
        let _ = self.pages.true_zeros.set(kept);
    }

    /// Shows `visit` the bytes from `start` to `end` in pieces, until it returns a result.
    fn pieces<T>(
        &self,
        mut start: usize,
        end: usize,
        mut visit: impl FnMut(&[u8]) -> Option<T>,
    ) -> gimli::Result<Option<T>> {
        let cache = &mut *self.pages.cache.borrow_mut();
        while start < end {
            let number = start / PAGE;
            if cache.pages[number].is_empty() {
                let size = PAGE.min(self.pages.len - number * PAGE);
                let bytes = (self.pages.read)((number * PAGE) as u64, size as u64);
                cache.pages[number] = bytes.map_err(|_| gimli::Error::Io)?.into();
                cache.order.push_back(number);
                if cache.order.len() > MOST_PAGES
                    && let Some(oldest) = cache.order.pop_front()
                {
                    cache.pages[oldest] = Box::default();
                }
            }
            let piece = &cache.pages[number][start % PAGE..(end - number * PAGE).min(PAGE)];
            if let found @ Some(_) = visit(piece) {
                return Ok(found);
            }
            start += piece.len();
        }
        Ok(None)
    }

    #[cold]
    fn fill(&self, mut buffer: &mut [u8]) -> gimli::Result<()> {
        let copied = self.pieces(self.start, self.start + buffer.len(), |piece| {
            buffer.split_off_mut(..piece.len())?.copy_from_slice(piece);
            None::<()>
        });
        copied.map(drop)
    }

    /// The end of the next `len` bytes.
    #[inline]
    fn reach(&self, len: usize) -> gimli::Result<usize> {
        match len <= self.end - self.start {
            true => Ok(self.start + len),
            false => Err(gimli::Error::UnexpectedEof(ReaderOffsetId(
                self.start as u64,
            ))),
        }
    }
}

impl fmt::Debug for PagedReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.start..self.end).fmt(f)
    }
}

impl gimli::Reader for PagedReader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.reach(len).map(|end| self.end = end)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        (id.0 as usize)
            .checked_sub(self.start)
            .filter(|offset| *offset <= self.len())
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut before = 0;
        let found = self.pieces(self.start, self.end, |piece| {
            let found = piece
                .iter()
                .position(|it| *it == byte)
                .map(|at| before + at);
            before += piece.len();
            found
        });
        found?.ok_or(gimli::Error::UnexpectedEof(self.offset_id()))
    }

    #[inline]
    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.reach(len).map(|end| self.start = end)
    }

    #[inline]
    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        let first = Self {
            end: self.reach(len)?,
            ..self.clone()
        };
        self.start = first.end;
        Ok(first)
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.fill(&mut bytes).map(|()| bytes.into())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        let text = String::from_utf8(self.to_slice()?.into_owned());
        text.map(Cow::from).map_err(|_| gimli::Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?)
            .into_owned()
            .into())
    }

    fn read_address(&mut self, size: u8) -> gimli::Result<u64> {
        let at = self.start;
        let (address, nowhere) = match size {
            4 => (self.read_u32()?.into(), 0xf << 28),
            8 => (self.read_u64()?, 0xf << 60),
            _ => return Err(gimli::Error::UnsupportedAddressSize(size)),
        };
        let is_moved = |kept: &Vec<Range<usize>>| {
            let next = kept.get(kept.partition_point(|it| it.end <= at));
            !next.is_some_and(|it| it.contains(&at))
        };
        match address == 0 && self.pages.true_zeros.get().is_some_and(is_moved) {
            true => Ok(nowhere),
            false => Ok(address),
        }
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> gimli::Result<()> {
        let end = self.reach(buffer.len())?;
        let cache = self.pages.cache.borrow();
        let page = cache.pages.get(self.start / PAGE);
        if let Some(bytes) = page.and_then(|it| it.get(self.start % PAGE..)?.get(..buffer.len())) {
            buffer.copy_from_slice(bytes);
        } else {
            drop(cache);
            self.fill(buffer)?;
        }
        self.start = end;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gimli::{EndianSlice, Reader};

    use super::*;

    #[test]
    fn it_reads_as_a_slice_does_across_pages_and_after_forgetting_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bytes = vec![0; (MOST_PAGES + 50) * PAGE + 7];
        random.fill(&mut bytes);
        let whole = PagedReader::of_bytes(bytes.clone());
        for round in 0..3 * MOST_PAGES + 200 {
            let (mut ours, mut theirs) = (whole.clone(), EndianSlice::new(&bytes, LittleEndian));
            let start = (round % (MOST_PAGES + 52) * PAGE).saturating_sub(random.usize(..12));
            assert_eq!(ours.skip(start).is_ok(), theirs.skip(start).is_ok());
            assert_eq!(ours.read_u64().ok(), theirs.read_u64().ok());
            let (ours, theirs) = (
                ours.read_null_terminated_slice(),
                theirs.read_null_terminated_slice(),
            );
            assert_eq!(
                ours.ok().map(|it| it.to_slice().unwrap().into_owned()),
                theirs.ok().map(|it| it.to_vec())
            );
        }
        assert_eq!(whole.pages.cache.borrow().order.len(), MOST_PAGES);
    }
}
