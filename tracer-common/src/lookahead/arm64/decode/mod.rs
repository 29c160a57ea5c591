//! Finds the form of an instruction.
//!
//! A form is a pattern of bits, written as in Arm's manual: from bit 31 down, with a dot for a bit
//! that may be anything. Bits past a pattern's end may be anything too. The first form that matches
//! counts, so a reserved encoding is listed before the form that would otherwise take it in.

mod control;
mod float;
mod integer;
mod memory;
mod op;
mod scalable;
mod vector;

use bytemuck::Zeroable;

use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use super::word::Word;
use crate::lookahead::core::value::opaque;
pub use op::*;

const CACHED: usize = 4096;

/// The instructions that one operation runs.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub mask: u32,
    pub bits: u32,
    pub op: Op,
    /// The mnemonics that a disassembler gives them, without aliases.
    #[cfg(test)]
    pub names: &'static str,
}

const fn form(pattern: &str, _names: &'static str, op: Op) -> Form {
    let (mut mask, mut bits, mut place, mut rest) = (0, 0, 32, pattern.as_bytes());
    while let [symbol, tail @ ..] = rest {
        if *symbol != b' ' {
            place -= 1;
            mask |= ((*symbol != b'.') as u32) << place;
            bits |= ((*symbol == b'1') as u32) << place;
        }
        rest = tail;
    }
    Form {
        mask,
        bits,
        op,
        #[cfg(test)]
        names: _names,
    }
}

const fn reserved(pattern: &str) -> Form {
    form(pattern, "", Op::Unknown)
}

#[cfg(test)]
pub fn all_forms() -> impl Iterator<Item = &'static Form> {
    let tables = [
        control::FORMS,
        integer::FORMS,
        memory::FORMS,
        float::FORMS,
        vector::FORMS,
        scalable::FORMS,
    ];
    tables.into_iter().flatten()
}

#[inline(always)]
fn search(forms: &'static [Form], word: Word) -> Option<&'static Form> {
    // The verifier cannot bound a loop that compares pointers, as an iterator would.
    let mut index = 0;
    while let Some(form) = forms.get(index as usize) {
        if word.0 & form.mask == form.bits {
            return Some(form);
        }
        index = opaque(index + 1);
    }
    None
}

/// Bits 25 to 28 say which table an instruction is in.
#[inline(always)]
pub fn find_form(word: Word) -> Option<&'static Form> {
    match word.field(25, 4) {
        0b1000 | 0b1001 | 0b0101 | 0b1101 => search(integer::FORMS, word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => search(memory::FORMS, word),
        0b1111 if !word.has(30) => search(float::FORMS, word),
        0b0111 | 0b1111 => search(vector::FORMS, word),
        0b0010 => search(scalable::FORMS, word),
        _ => search(control::FORMS, word),
    }
}

/// The operations of instructions that were met before. A word's operation never changes, so this
/// serves all traces. Its zeroed entries are right too: the word 0 is a trap.
#[derive(Zeroable)]
#[repr(C)]
pub struct Cache([Entry; CACHED]);

#[derive(Zeroable)]
#[repr(C, align(8))]
struct Entry {
    word: Word,
    op: Op,
}

impl Cache {
    #[inline(always)]
    fn entry(&mut self, word: Word) -> &mut Entry {
        let hash = u64::from(word.0).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
        &mut self.0[hash as usize % CACHED]
    }
}

impl Machine {
    /// Sets `op` to the operation of `word`.
    #[inline(always)]
    pub(super) fn find_op(&mut self, host: &mut impl Host) -> Step {
        let entry = self.decoded.entry(self.word);
        if entry.word != self.word {
            return host.call(Routine::Decode, self, 0, 0);
        }
        self.op = entry.op;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn decode(&mut self) -> Step {
        self.op = find_form(self.word).map_or(Op::Unknown, |form| form.op);
        let entry = self.decoded.entry(self.word);
        (entry.word, entry.op) = (self.word, self.op);
        Ok(())
    }
}
