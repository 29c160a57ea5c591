//! What a jitdump says of a place: its address, code, function and line.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use super::records::{self, MAX_NAME};
use super::{Function, JitDump};
use crate::binary::symbols::demangle;
use crate::binary::{Frame, Miss, Symbol};
use crate::model::{Arch, FileOffset, Vaddr};

/// The largest record of lines or of unwind rules that is read.
const MAX_RECORD: u64 = 16 << 20;

impl Function {
    fn offset_of(&self, vaddr: Vaddr) -> Option<FileOffset> {
        let into = vaddr.0.checked_sub(self.address)?;
        (into < self.code.end - self.code.start).then(|| FileOffset(self.code.start + into))
    }
}

impl JitDump {
    pub(crate) fn arch(&self) -> Result<Arch, Miss> {
        Ok(self.header.ok_or(Miss::BadFile)?.arch)
    }

    fn function_at(&self, offset: FileOffset) -> Option<&Function> {
        let index = self.functions.partition_point(|it| it.code.end <= offset.0);
        self.functions
            .get(index)
            .filter(|it| it.code.start <= offset.0)
    }

    /// The address that a place had when its function was loaded.
    pub(crate) fn vaddr(&self, offset: FileOffset) -> Option<Vaddr> {
        let function = self.function_at(offset)?;
        Some(Vaddr(function.address + (offset.0 - function.code.start)))
    }

    /// The place of an address as the function at `from` saw it: in the last function to be loaded
    /// there by then, or else in the first one after.
    pub(crate) fn offset(&self, vaddr: Vaddr, from: FileOffset) -> Option<FileOffset> {
        let by_then = self.functions.partition_point(|it| it.code.start <= from.0);
        let (earlier, later) = self.functions.split_at(by_then);
        let mut nearest_first = earlier.iter().rev().chain(later);
        nearest_first.find_map(|it| it.offset_of(vaddr))
    }

    /// The place of an address in each function that was loaded there.
    pub(crate) fn offsets(&self, vaddr: Vaddr) -> impl Iterator<Item = FileOffset> {
        let functions = self.functions.iter();
        functions.filter_map(move |it| it.offset_of(vaddr))
    }

    /// The bytes of a range, cut short where its function ends.
    pub(crate) fn code(&self, range: Range<FileOffset>) -> Result<Vec<u8>, Miss> {
        let function = self.function_at(range.start).ok_or(Miss::OutsideSegments)?;
        let end = range.end.0.min(function.code.end);
        self.bytes(range.start.0..end).map_err(|_| Miss::BadFile)
    }

    pub(crate) fn symbol(&self, offset: FileOffset) -> Option<Arc<Symbol>> {
        let function = self.function_at(offset)?;
        Some(
            function
                .symbol
                .get_or_init(|| self.symbol_of(function))
                .clone(),
        )
    }

    pub(crate) fn symbols(&self) -> Vec<Arc<Symbol>> {
        let with_code = self.functions.iter().filter(|it| !it.code.is_empty());
        with_code.map(|it| self.symbol_of(it)).collect()
    }

    fn symbol_of(&self, function: &Function) -> Arc<Symbol> {
        let end = function.code.start.min(function.name_start + MAX_NAME);
        let bytes = self.bytes(function.name_start..end).unwrap_or_default();
        let name = CStr::from_bytes_until_nul(&bytes).map_or(&*bytes, CStr::to_bytes);
        let name = String::from_utf8_lossy(name);
        Arc::new(Symbol {
            name: demangle::name(&name),
            linkage_name: name.into_owned(),
            range: FileOffset(function.code.start)..FileOffset(function.code.end),
        })
    }

    /// The `.eh_frame` of the function at a place, and the address that it counts as lying at: just
    /// after the code, where `perf inject` puts it.
    pub(crate) fn unwind_rules(&self, offset: FileOffset) -> Option<(Vaddr, Vec<u8>)> {
        let Function {
            address,
            code,
            unwind_rules,
            ..
        } = self.function_at(offset)?;
        let size =
            Some(unwind_rules.end - unwind_rules.start).filter(|it| (1..=MAX_RECORD).contains(it));
        let after_code = address.checked_add((code.end - code.start).next_multiple_of(8))?;
        Some((
            Vaddr(after_code),
            size.and_then(|_| self.bytes(unwind_rules.clone()).ok())?,
        ))
    }

    /// The source line of a place. The format says nothing of inlining.
    pub(crate) fn frame(&self, offset: FileOffset) -> Option<Frame> {
        let lines = self.function_at(offset)?.lines.clone();
        let body = (lines.end - lines.start <= MAX_RECORD).then(|| self.bytes(lines).ok())??;
        let address = self.vaddr(offset)?.0.checked_add(self.header?.line_shift)?;
        let (file, line) = records::line_at(&body, address)?;
        Some(Frame {
            function: Some(self.symbol(offset)?.name.clone()),
            file: Some(String::from_utf8_lossy(file).into_owned()),
            line: Some(line).filter(|&line| line > 0),
        })
    }
}
