//! Names, lines, inlined frames and frame sizes from `.gopclntab`, the table that Go's runtime
//! prints its own stack traces with. Stripping leaves it in place.

mod module;

use std::ffi::CStr;
use std::ops::Range;

use anyhow::Result;
use gimli::{EndianSlice, LittleEndian, Reader};

use crate::binary::Frame;
use crate::binary::elf::Elf;
use crate::model::Vaddr;
use module::{Module, Version};

const MAX_NAME: usize = 64 << 10;
/// The most frames at one address.
const MAX_INLINED: usize = 256;

/// The 32-bit fields of the runtime's `_func`, by index.
mod field {
    pub(super) const NAME: usize = 1;
    pub(super) const FRAME_SIZES: usize = 4;
    pub(super) const FILES: usize = 5;
    pub(super) const LINES: usize = 6;
    pub(super) const PCDATA_COUNT: usize = 7;
    pub(super) const UNIT: usize = 8;
}
/// The runtime's `PCDATA_InlTreeIndex` and `FUNCDATA_InlTree`.
const INLINE_INDEXES: usize = 2;
const INLINE_TREE: usize = 3;

/// The table of a program that Go 1.18 or later built.
pub(crate) struct GoTable(Module);

#[derive(Clone, Copy)]
struct Function<'a> {
    module: &'a Module,
    start: u64,
    /// Where the next function starts.
    limit: u64,
    record: &'a [u8],
}

/// A call that was inlined.
struct InlinedCall<'a> {
    name: &'a [u8],
    /// An address whose file and line are those of the call.
    site: u64,
}

impl GoTable {
    /// `None` if Go did not build the file.
    pub(crate) fn load(elf: &Elf) -> Result<Option<Self>> {
        if !elf.has_code() || !is_built_by_go(elf) {
            return Ok(None);
        }
        let mut table = Self(Module::find(elf)?);
        table.0.function_data = table.find_function_data(elf);
        Ok(Some(table))
    }

    /// The pointer to the functions' data moves about in the runtime's `moduledata` from release to
    /// release. It is the candidate under which the first inline trees make sense.
    fn find_function_data(&self, elf: &Elf) -> Option<u64> {
        let with_trees = self.all().filter(|it| it.inline_tree().is_some());
        let witnesses = Vec::from_iter(with_trees.take(16));
        let fits = |&base: &u64| {
            witnesses
                .iter()
                .all(|it| it.inlined_call(elf, base, 0).is_some())
        };
        self.0.function_data_candidates.iter().copied().find(fits)
    }

    fn all(&self) -> impl Iterator<Item = Function<'_>> {
        (0..self.0.index.len()).filter_map(|index| self.function(index))
    }

    fn function(&self, index: usize) -> Option<Function<'_>> {
        let [[start, record], [limit, _]] = *self.0.index.get(index..)?.first_chunk()?;
        Some(Function {
            module: &self.0,
            start: self.0.text + u64::from(start),
            limit: self.0.text + u64::from(limit),
            record: self.0.records.get(record as usize..)?,
        })
    }

    fn function_at(&self, vaddr: Vaddr) -> Option<Function<'_>> {
        let into = vaddr.0.checked_sub(self.0.text)?;
        let before = self
            .0
            .index
            .partition_point(|[start, _]| u64::from(*start) <= into);
        self.function(before.checked_sub(1)?)
    }

    /// The name and the addresses of each function, without the padding after it.
    pub(crate) fn functions(&self) -> impl Iterator<Item = (&[u8], Range<u64>)> {
        self.all().filter_map(|function| {
            let (end, _) = function.runs(function.field(field::FRAME_SIZES)?).last()?;
            Some((function.name()?, function.start..end.min(function.limit)))
        })
    }

    /// The name of the function at `vaddr`, and how far the stack pointer is below where it was when
    /// that function was entered.
    pub(crate) fn frame(&self, vaddr: Vaddr) -> Option<(&[u8], u32)> {
        let function = self.function_at(vaddr)?;
        let size = function.value(function.field(field::FRAME_SIZES)?, vaddr.0)?;
        Some((function.name()?, size))
    }

    /// The innermost frame, then each function that it was inlined into.
    pub(crate) fn frames(&self, elf: &Elf, vaddr: Vaddr) -> Option<Vec<Frame>> {
        let (function, mut address) = (self.function_at(vaddr)?, vaddr.0);
        function.value(function.field(field::FRAME_SIZES)?, address)?;
        let mut frames = Vec::new();
        while frames.len() < MAX_INLINED {
            let Some(index) = function.inline_index(address) else {
                frames.push(function.frame(function.name(), address));
                break;
            };
            let call = self
                .0
                .function_data
                .and_then(|base| function.inlined_call(elf, base, index));
            frames.push(function.frame(call.as_ref().map(|it| it.name), address));
            let Some(call) = call else { break };
            address = call.site;
        }
        Some(frames)
    }

    /// Calls `each` with the name and the addresses of every stretch of inlined code.
    pub(crate) fn inlined_calls(&self, elf: &Elf, each: &mut dyn FnMut(&str, Range<u64>)) {
        for function in self.all() {
            let mut start = function.start;
            let table = function.inline_indexes().into_iter();
            for (end, index) in table.flat_map(|table| function.runs(table)) {
                let frames = (index >= 0).then(|| self.frames(elf, Vaddr(start)));
                let mut frames = frames.flatten().unwrap_or_default();
                frames.pop();
                let names = frames.into_iter().filter_map(|frame| frame.function);
                names.for_each(|name| each(&name, start..end));
                start = end;
            }
        }
    }
}

impl<'a> Function<'a> {
    fn field(self, index: usize) -> Option<u32> {
        word(self.record, index)
    }

    fn name(self) -> Option<&'a [u8]> {
        text(&self.module.names, self.field(field::NAME)?)
    }

    /// The index of the first field after the fixed ones. The offsets of the function's further
    /// address tables start there, and those of its data follow.
    fn fixed_fields(self) -> usize {
        match self.module.version {
            Version::Go118 => 10,
            Version::Go120 => 11,
        }
    }

    /// The address table that says which inlined call each address is in.
    fn inline_indexes(self) -> Option<u32> {
        self.field(field::PCDATA_COUNT)
            .filter(|&count| count as usize > INLINE_INDEXES)?;
        self.field(self.fixed_fields() + INLINE_INDEXES)
    }

    fn inline_index(self, address: u64) -> Option<u32> {
        self.value(self.inline_indexes()?, address)
    }

    /// Where its inlined calls are listed, as an offset into the functions' data.
    fn inline_tree(self) -> Option<u32> {
        let data_count = self.field(self.fixed_fields() - 1)? >> 24;
        let data = self.fixed_fields() + self.field(field::PCDATA_COUNT)? as usize;
        let offset = self.field(data + INLINE_TREE)?;
        (data_count as usize > INLINE_TREE && offset != u32::MAX).then_some(offset)
    }

    fn inlined_call(self, elf: &Elf, function_data: u64, index: u32) -> Option<InlinedCall<'a>> {
        let (size, name, site) = match self.module.version {
            Version::Go118 => (20, 3, 4),
            Version::Go120 => (16, 1, 2),
        };
        let offset = u64::from(self.inline_tree()?) + u64::from(index) * size;
        let entry = elf
            .read_at(Vaddr(function_data.checked_add(offset)?), size)
            .ok()?;
        let site = self.start.checked_add(word(&entry, site)?.into())?;
        let name = word(&entry, name)?;
        let starts_a_name = self.module.names.get((name as usize).checked_sub(1)?) == Some(&0);
        let name = text(&self.module.names, name)?;
        (starts_a_name && site < self.limit).then_some(InlinedCall { name, site })
    }

    fn frame(self, name: Option<&[u8]>, address: u64) -> Frame {
        let file = || {
            let number = self.value(self.field(field::FILES)?, address)?;
            let index = self.field(field::UNIT)? as usize + number as usize;
            text(&self.module.files, word(&self.module.units, index)?)
        };
        let line = self
            .field(field::LINES)
            .and_then(|table| self.value(table, address));
        let owned = |text| String::from_utf8_lossy(text).into_owned();
        Frame {
            function: name.map(owned),
            file: file().map(owned),
            line: line.filter(|&line| line > 0),
        }
    }

    /// What an address table holds for `address`. A negative value stands for none.
    fn value(self, table: u32, address: u64) -> Option<u32> {
        let (_, value) = self.runs(table).find(|&(end, _)| address < end)?;
        value.try_into().ok()
    }

    /// Decodes an address table: the end of each run of addresses, and the value that it has.
    fn runs(self, table: u32) -> impl Iterator<Item = (u64, i32)> {
        let bytes = self
            .module
            .address_tables
            .get(table as usize..)
            .filter(|_| table != 0);
        let mut bytes = EndianSlice::new(bytes.unwrap_or_default(), LittleEndian);
        let (mut end, mut value) = (self.start, -1i32);
        std::iter::from_fn(move || {
            let change = bytes.read_uleb128_u32().ok()?;
            if end >= self.limit || change == 0 && end != self.start {
                return None;
            }
            let length = bytes.read_uleb128_u32().ok().filter(|&it| it != 0)?;
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            end = end.checked_add(u64::from(length) * self.module.instruction_unit)?;
            Some((end, value))
        })
    }
}

/// llvm-strip garbles the section names of Go's own linker, so Go's note is looked for as well.
fn is_built_by_go(elf: &Elf) -> bool {
    const NOTE_TYPE_AND_NAME: &[u8] = b"\x04\0\0\0Go\0\0";
    let has_note = || {
        let first_page = elf.contents.read(0, 4096).unwrap_or_default();
        first_page
            .windows(NOTE_TYPE_AND_NAME.len())
            .any(|it| it == NOTE_TYPE_AND_NAME)
    };
    let sections = [".gopclntab", ".go.buildinfo", ".note.go.buildid"];
    sections.iter().any(|name| elf.section(name).is_some()) || has_note()
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes
        .as_chunks()
        .0
        .get(index)
        .copied()
        .map(u32::from_le_bytes)
}

fn text(table: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = table.get(offset as usize..)?;
    let name = CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_NAME)]);
    name.ok().map(CStr::to_bytes)
}
