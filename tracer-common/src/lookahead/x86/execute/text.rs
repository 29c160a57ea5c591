//! SSE4.2's string comparisons, such as `pcmpistri`. `a` is the pattern and `b` the text.

use super::lanes::Elements;
use crate::lookahead::core::value::{Value, opaque, sign_extend, smear_down};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{Register, Vector};

// The bits of the immediate.
const WORDS: u64 = 1;
const SIGNED: u64 = 1 << 1;
const MODE_SHIFT: u64 = 2;
const NEGATES: u64 = 1 << 4;
const ONLY_WITHIN_TEXT: u64 = 1 << 5;
const LAST_OR_EXPANDED: u64 = 1 << 6;

// The modes.
const ANY: u64 = 0;
const RANGES: u64 = 1;
const EACH: u64 = 2;

// The bits of the opcode.
const GIVES_INDEX: u8 = 1;
const ENDS_AT_ZERO: u8 = 2;

/// Sets of a string's elements, with one bit for each.
#[derive(bytemuck::Zeroable)]
#[repr(C)]
pub struct TextWork {
    /// The elements before the end of the pattern, and before the end of the text.
    pattern: u64,
    text: u64,
    /// The elements of the text that match so far.
    matches: u64,
}

impl Machine {
    #[inline(always)]
    fn text_elements(&self) -> &'static Elements {
        Elements::of_size(1 + (self.instruction.immediate & WORDS))
    }

    /// The set of all elements.
    #[inline(always)]
    fn whole_text(&self) -> u64 {
        0xffff >> (8 * (self.instruction.immediate & WORDS))
    }

    #[inline(always)]
    pub(in crate::lookahead::x86) fn compare_text(&mut self, host: &mut impl Host) -> Step {
        let doubt = self.measure_strings();
        if doubt == 0 {
            let mode = self.instruction.immediate >> MODE_SHIFT & 3;
            self.text.matches = if mode > EACH { self.whole_text() } else { 0 };
            for index in 0..16 {
                if self.text.pattern >> index == 0 {
                    break;
                }
                host.call(Routine::TextElement, self, index, mode)?;
            }
        }
        self.deliver_matches(doubt)
    }

    /// Finds where both strings end. The result is not zero if anything that matters is unknown.
    #[inline(always)]
    fn measure_strings(&mut self) -> u64 {
        let (a, b, elements) = (self.vector_a(), self.vector_b(), self.text_elements());
        let mut doubt = (a.lane(0) ^ a.lane(1) ^ b.lane(0) ^ b.lane(1)).unknown;
        let before_zero = |vector: &Vector| {
            let zeros = elements.set_of_text(vector, |lane| !elements.nonzero(lane));
            zeros.wrapping_sub(1) & !zeros
        };
        let (mut pattern, mut text) = (before_zero(a), before_zero(b));
        if self.instruction.opcode & ENDS_AT_ZERO == 0 {
            let size = self.instruction.general_size();
            let [first, second] =
                [Register::AX, Register::DX].map(|it| self.registers[it].truncate(size));
            let up_to = |length: Value| {
                !(u64::MAX
                    << (sign_extend(length.bits, size) as i64)
                        .unsigned_abs()
                        .min(16))
            };
            (pattern, text) = (up_to(first), up_to(second));
            doubt |= first.unknown | second.unknown;
        }
        (self.text.pattern, self.text.text) =
            (pattern & self.whole_text(), text & self.whole_text());
        doubt
    }

    /// Compares element `index` of the pattern with all of the text.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn match_text_element(&mut self, index: u64, mode: u64) -> Step {
        let (elements, size) = (
            self.text_elements(),
            1 + (self.instruction.immediate & WORDS),
        );
        let wanted = |index: u64| {
            elements.repeat(self.vector_a().element(index.wrapping_mul(size), size).bits)
        };
        let (this, place) = (wanted(index), index % 16);
        let equal = elements.set_of_text(self.vector_b(), |lane| !elements.nonzero(lane ^ this))
            & self.text.text;
        match mode {
            ANY => self.text.matches |= equal,
            RANGES if index % 2 == 1 => {
                let flip = elements
                    .repeat(u64::from(self.instruction.immediate & SIGNED != 0) << (size * 8 - 1));
                let (least, most) = (wanted(index - 1) ^ flip, this ^ flip);
                let outside =
                    |lane| elements.below(lane ^ flip, least) | elements.below(most, lane ^ flip);
                self.text.matches |=
                    !elements.set_of_text(self.vector_b(), outside) & self.text.text;
            }
            RANGES => {}
            EACH => self.text.matches |= equal & 1 << place,
            // A match may run off the end of the register.
            _ => self.text.matches &= (equal | !self.whole_text()) >> place,
        }
        Ok(())
    }

    #[inline(always)]
    fn deliver_matches(&mut self, doubt: u64) -> Step {
        let (control, all) = (self.instruction.immediate, self.whole_text());
        let TextWork {
            pattern,
            text,
            mut matches,
        } = self.text;
        let has = |bit: u64| opaque(u64::from(control & bit != 0)).wrapping_neg();
        if control >> MODE_SHIFT & 3 == EACH {
            matches |= !pattern & !text & all;
        }
        matches ^= has(NEGATES) & (text | all & !has(ONLY_WITHIN_TEXT));
        let value = |bits: u64| Value::unless(doubt, bits);
        self.note_escape(value(0));
        self.flags = Flags::CLEAR
            .with(Flag::Carry, value(u64::from(matches != 0)))
            .with(Flag::Zero, value(u64::from(text != all)))
            .with(Flag::Sign, value(u64::from(pattern != all)))
            .with(Flag::Overflow, value(matches));
        if self.instruction.opcode & GIVES_INDEX != 0 {
            let before = match control & LAST_OR_EXPANDED != 0 && matches != 0 {
                true => smear_down(matches) >> 1,
                false => matches.wrapping_sub(1) & !matches & all,
            };
            self.registers
                .write(Register::CX, 4, value(before.count_ones().into()));
            return Ok(());
        }
        let elements = self.text_elements();
        let (low, high) = (
            elements.expand(matches),
            elements.expand(matches >> (elements.per_lane % 64)),
        );
        let expands = has(LAST_OR_EXPANDED);
        self.result
            .set_lane(0, value(low & expands | matches & !expands));
        self.result.set_lane(1, value(high & expands));
        self.instruction.destination = Register(0);
        self.finish_result()
    }
}
