//! Chooses the best rule that a binary has for the frame at each address, and remembers it.

use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;

use super::go;
use super::row::Row;
use super::tables::{Tables, generated_row};
use crate::binary::{Binary, BinaryId, Symbol};
use crate::model::{Arch, FileOffset};
use crate::process::Place;

/// The rules are forgotten at this many, which take about 10 MB.
const MAX_RULES: usize = 40_000;
/// What was read of the files is freed after this many new rules.
const RULES_FOR_EACH_CLEARING: usize = 512;
/// A function that sets its frame pointer does so within this many bytes.
const PROLOGUE_BYTES: u64 = 1024;

/// The code that asks the kernel to return from a signal handler.
const SIGNAL_RETURNS: [(Arch, &[u8]); 3] = [
    (Arch::X86_64, b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05"),
    (Arch::X86_64, b"\xb8\x0f\0\0\0\x0f\x05"),
    (Arch::Arm64, b"\x68\x11\x80\xd2\x01\0\0\xd4"),
];

/// How to get from a frame to its caller's.
pub(super) enum Rule {
    Row(Row),
    Go(go::Frame),
    SignalReturn,
    /// There is no caller.
    Entry,
    /// The function has no frame here, and has pushed so many words.
    NoFrame(u64),
    /// The return address looks like one that was put at the bottom of a new stack.
    Planted,
    /// Nothing better is known.
    FramePointer,
    /// The function keeps no frame pointer either, so that would skip its caller.
    Unknown,
}

#[derive(Default)]
pub(super) struct Rules {
    /// Indices into `rules`, by the place within the frame's instruction and by whether that was
    /// interrupted.
    known: HashMap<(Place, bool), u32>,
    rules: Vec<Rule>,
    tables: HashMap<BinaryId, (Weak<Binary>, Tables)>,
}

impl Rules {
    pub(super) fn at(&mut self, binary: &Rc<Binary>, place: Place, is_interrupted: bool) -> &Rule {
        let key = (place, is_interrupted);
        if let Some(&index) = self.known.get(&key) {
            return &self.rules[index as usize];
        }
        // The file may yet be found, so its absence is not remembered.
        let Ok(arch) = binary.arch() else {
            return &Rule::FramePointer;
        };
        self.make_room();
        let rule = self.in_tables(binary, arch, place.offset);
        let rule = match rule.unwrap_or_else(|| by_code(binary, arch, place.offset, is_interrupted))
        {
            Rule::FramePointer | Rule::Unknown
                if !is_interrupted && self.is_before_function(binary, arch, place) =>
            {
                Rule::Planted
            }
            rule => rule,
        };
        self.known.insert(key, self.rules.len() as u32);
        self.rules.push_mut(rule)
    }

    /// Whether a function with rules starts just after a place that has none. No call leaves such a
    /// return address: `makecontext` and its like put it at the bottom of a new stack.
    fn is_before_function(&mut self, binary: &Rc<Binary>, arch: Arch, place: Place) -> bool {
        let next = FileOffset(place.offset.0.saturating_add(1));
        matches!(self.in_tables(binary, arch, next), Some(Rule::Row(_)))
    }

    fn make_room(&mut self) {
        if self.known.len() >= MAX_RULES {
            self.known.clear();
            self.rules.clear();
        }
        if self.known.len().is_multiple_of(RULES_FOR_EACH_CLEARING) {
            self.tables.values().for_each(|it| it.1.forget_pages());
        }
    }

    fn in_tables(&mut self, binary: &Rc<Binary>, arch: Arch, offset: FileOffset) -> Option<Rule> {
        let vaddr = binary.vaddr(offset).ok()?;
        if let Some(dump) = binary.jit_dump() {
            return generated_row(dump.unwind_rules(offset)?, arch, vaddr).map(Rule::Row);
        }
        if let Some((function, size)) = binary.go_frame(vaddr) {
            return Some(Rule::Go(go::Frame::new(function, size)));
        }
        if !self.tables.contains_key(&binary.id()) {
            // Tables hold their file open.
            self.tables.retain(|_, it| it.0.strong_count() > 0);
        }
        let load = || (Rc::downgrade(binary), Tables::load(binary, arch));
        let (_, tables) = self.tables.entry(binary.id()).or_insert_with(load);
        tables.row(binary, vaddr).map(Rule::Row)
    }
}

/// Recognizes the code that tends to come without unwind rules.
fn by_code(binary: &Binary, arch: Arch, inside: FileOffset, is_interrupted: bool) -> Rule {
    let next = FileOffset(inside.0.saturating_add((!is_interrupted).into()));
    let code = binary.code(next..FileOffset(next.0.saturating_add(9)));
    let (code, vaddr) = (code.unwrap_or_default(), binary.vaddr(inside).ok());
    // musl's threads start in this function, with a frame pointer of zero.
    let is_clone = || binary.symbol(inside).is_ok_and(|it| it.name == "__clone");
    match (arch, &code[..]) {
        _ if SIGNAL_RETURNS
            .iter()
            .any(|it| it.0 == arch && code.starts_with(it.1)) =>
        {
            Rule::SignalReturn
        }
        _ if binary.is_generated() && !is_interrupted => Rule::FramePointer,
        _ if vaddr.is_some_and(|it| binary.is_in_plt(it)) => Rule::NoFrame(0),
        _ if binary.is_at_entry(inside) => Rule::Entry,
        // `push rbp; mov rbp, rsp`, its second half, and `ret`.
        (Arch::X86_64, [0x55, 0x48, 0x89, 0xe5, ..] | [0xc3 | 0xc2, ..]) if is_interrupted => {
            Rule::NoFrame(0)
        }
        (Arch::X86_64, [0x48, 0x89, 0xe5, ..]) if is_interrupted => Rule::NoFrame(1),
        (Arch::Arm64, [0xc0, 0x03, 0x5f, 0xd6, ..]) if is_interrupted => Rule::NoFrame(0),
        _ if !is_interrupted && binary.name().contains("musl") && is_clone() => Rule::Entry,
        _ => code_before(binary, inside).map_or(Rule::FramePointer, |code| {
            by_prologue(&code, arch, is_interrupted)
        }),
    }
}

/// The code of a compiled function from its start, up to `inside`.
fn code_before(binary: &Binary, inside: FileOffset) -> Option<Vec<u8>> {
    // V8's built-in code, like a JIT's, works in the frame that its caller has made.
    let is_compiled =
        |it: &Arc<Symbol>| !it.name.starts_with("Builtins_") && !it.name.starts_with("v8_");
    let symbol = (!binary.is_generated()).then(|| binary.symbol(inside).ok())?;
    let start = symbol.filter(is_compiled)?.range.start;
    let end = FileOffset(inside.0.min(start.0.saturating_add(PROLOGUE_BYTES)));
    binary.code(start..end).ok()
}

/// Goes by what a function has done so far. arm64's vDSO has no unwind rules, and needs this.
fn by_prologue(code: &[u8], arch: Arch, is_interrupted: bool) -> Rule {
    let has = |mask: u32, bits: u32| {
        code.as_chunks()
            .0
            .iter()
            .any(|&it| u32::from_le_bytes(it) & mask == bits)
    };
    // A load or store at `sp`, a sum with `sp`, and a call.
    let has_used_stack = || {
        has(0x0a00_03e0, 0x0800_03e0)
            || has(0x1f00_03e0, 0x1100_03e0)
            || has(0xfc00_0000, 0x9400_0000)
    };
    match arch {
        // `add x29, sp, #N`
        Arch::Arm64 if has(0xff80_03ff, 0x9100_03fd) => Rule::FramePointer,
        Arch::Arm64 if is_interrupted && !has_used_stack() => Rule::NoFrame(0),
        Arch::Arm64 => Rule::Unknown,
        // The two encodings of `mov rbp, rsp`.
        _ if code
            .array_windows()
            .any(|it| matches!(it, [0x89, 0xe5] | [0x8b, 0xec])) =>
        {
            Rule::FramePointer
        }
        _ => Rule::Unknown,
    }
}
