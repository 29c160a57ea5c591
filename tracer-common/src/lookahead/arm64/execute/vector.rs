//! Runs a vector instruction lane by lane. This part finds where the elements of each lane are.

use bytemuck::Zeroable;

use crate::lookahead::arm64::decode::{Op, Shape};
use crate::lookahead::arm64::host::{Host, Routine};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::registers::{Register, Vectors};
use crate::lookahead::core::value::{Value, opaque, smear_down};

const MOST_LANES: u64 = 16;

/// One element for each lane, somewhere in the [`Vectors`].
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Elements {
    start: u64,
    stride: u64,
    pub size: u64,
}

impl Elements {
    #[inline(always)]
    const fn of(register: Register, size: u64) -> Self {
        Self {
            start: register.start(),
            stride: size,
            size,
        }
    }

    #[inline(always)]
    const fn skip(self, bytes: u64) -> Self {
        Self {
            start: self.start.wrapping_add(bytes),
            ..self
        }
    }

    #[inline(always)]
    const fn every(self, stride: u64) -> Self {
        Self { stride, ..self }
    }

    #[inline(always)]
    pub const fn place(&self, lane: u64) -> u64 {
        self.start.wrapping_add(lane.wrapping_mul(self.stride))
    }
}

/// The lanes of the current instruction.
#[derive(Zeroable)]
#[repr(C)]
pub struct Lanes {
    pub a: Elements,
    pub b: Elements,
    /// These start as a copy of the destination.
    pub result: Elements,
    count: u64,
    /// How many bytes of the result count. The destination's others are cleared.
    written: u64,
    pub is_signed: bool,
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_vector(&mut self, host: &mut impl Host) -> Step {
        let destination = self.word.d();
        let (low, high) = (
            self.vectors.low(destination),
            self.vectors.high(destination),
        );
        self.vectors.set(Vectors::RESULT, low, high);
        host.call(Routine::PlanLanes, self, 0, 0)?;
        for lane in 0..MOST_LANES {
            host.call(Routine::Lane, self, lane, 0)?;
            if opaque(lane + 1) >= self.lanes.count {
                break;
            }
        }
        let (low, high) = (
            self.vectors.low(Vectors::RESULT),
            self.vectors.high(Vectors::RESULT),
        );
        self.vectors
            .set_sized(self.word.d(), self.lanes.written, low, high);
        Ok(())
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn plan_lanes(&mut self) -> Step {
        let Op::Vector(shape, _) = self.op else {
            return Ok(());
        };
        let (word, size) = (self.word, self.element_size(shape));
        self.lanes.written = if word.has(28) {
            size
        } else {
            word.vector_size()
        };
        self.lanes.count = self.lanes.written.checked_div(size).unwrap_or(0);
        self.lanes.is_signed = !word.has(29);
        self.lanes.a = Elements::of(word.n(), size);
        self.lanes.b = Elements::of(word.m(), size);
        self.lanes.result = Elements::of(Vectors::RESULT, size);
        // A shift's count is encoded as its distance from the element's width, or from twice that.
        let (left, right) = (
            word.field(16, 7).wrapping_sub(8 * size),
            (16 * size).wrapping_sub(word.field(16, 7)),
        );
        // The second instruction of uzp, zip and trn takes the odd elements, or the upper half.
        let part = word.field(14, 1);
        match shape {
            Shape::Same | Shape::Words | Shape::CipherColumns => {}
            Shape::Unary => {
                self.lanes.is_signed = true;
                self.lanes.b = self.constant(Value::ZERO);
            }
            Shape::Pairs => {
                let all = self.joined_sources(size);
                self.plan_pairs(all);
            }
            Shape::PairsLong => {
                self.plan_pairs(self.lanes.a);
                self.lanes.result = Elements::of(Vectors::RESULT, 2 * size);
                self.lanes.count /= 2;
            }
            Shape::Long => self.widen(size),
            Shape::Wide => {
                self.widen(size);
                self.lanes.a = Elements::of(word.n(), 2 * size);
            }
            Shape::Narrow => self.narrow(size),
            Shape::Across => self.plan_across(size, size),
            Shape::AcrossLong => self.plan_across(size, 2 * size),
            Shape::ShiftLeft => self.lanes.b = self.constant(Value::known(left)),
            Shape::ShiftRight => self.lanes.b = self.constant(Value::known(right)),
            Shape::ShiftLong => {
                self.widen(size);
                self.lanes.b = self.constant(Value::known(left));
            }
            Shape::ShiftNarrow => {
                self.narrow(size);
                self.lanes.b = self.constant(Value::known(right));
            }
            Shape::Duplicate => self.lanes.a = self.lanes.a.skip(word.named_element().1).every(0),
            Shape::DuplicateGeneral => self.lanes.a = self.constant(self.general.get(word.n())),
            Shape::Insert | Shape::InsertGeneral => {
                self.lanes.a = match shape {
                    Shape::Insert => self.lanes.a.skip(word.field(11, 4) & size.wrapping_neg()),
                    _ => self.constant(self.general.get(word.n())),
                };
                self.lanes.result = self.lanes.result.skip(word.named_element().1);
                self.lanes.count = 1;
            }
            Shape::Extract => self.lanes.a = self.joined_sources(1).skip(word.field(11, 4)),
            Shape::Unzip => {
                self.lanes.a = self.joined_sources(size).skip(part * size).every(2 * size)
            }
            Shape::Zip => self.skip_sources(part * word.vector_size() / 2),
            Shape::Transpose => {
                self.skip_sources(part * size);
                (self.lanes.a.stride, self.lanes.b.stride) = (2 * size, 2 * size);
            }
            Shape::Indices => self.lanes.is_signed = false,
            Shape::CipherBytes => {
                let low = self.vectors.low(word.n()) ^ self.vectors.low(word.d());
                let high = self.vectors.high(word.n()) ^ self.vectors.high(word.d());
                self.vectors.set(Vectors::SCRATCH, low, high);
                self.lanes.a = Elements::of(Vectors::SCRATCH, 1);
            }
        }
        Ok(())
    }

    /// The size of the instruction's narrowest elements.
    #[inline(always)]
    fn element_size(&self, shape: Shape) -> u64 {
        let word = self.word;
        match shape {
            Shape::Words => 8,
            Shape::CipherColumns => 4,
            Shape::ShiftLeft | Shape::ShiftRight | Shape::ShiftLong | Shape::ShiftNarrow => {
                smear_down(word.field(19, 4)) / 2 + 1
            }
            Shape::Duplicate | Shape::DuplicateGeneral | Shape::Insert | Shape::InsertGeneral => {
                word.named_element().0
            }
            _ => 1 << word.field(22, 2),
        }
    }

    /// The same value for each lane.
    #[inline(always)]
    fn constant(&mut self, value: Value) -> Elements {
        self.vectors.set_scalar(Vectors::SCRATCH, 8, value);
        Elements::of(Vectors::SCRATCH, 8).every(0)
    }

    /// The elements of the first source, and then those of the second.
    #[inline(always)]
    fn joined_sources(&mut self, size: u64) -> Elements {
        let (first, second) = (self.word.n(), self.word.m());
        let (low, high) = (self.vectors.low(first), self.vectors.high(first));
        self.vectors.set(Vectors::SCRATCH, low, high);
        let next = Vectors::SCRATCH.start() + self.word.vector_size();
        self.vectors.set_element(next, 8, self.vectors.low(second));
        self.vectors
            .set_element(next + 8, 8, self.vectors.high(second));
        Elements::of(Vectors::SCRATCH, size)
    }

    #[inline(always)]
    fn plan_pairs(&mut self, all: Elements) {
        self.lanes.a = all.every(all.size.wrapping_mul(2));
        self.lanes.b = self.lanes.a.skip(all.size);
    }

    #[inline(always)]
    fn skip_sources(&mut self, bytes: u64) {
        (self.lanes.a, self.lanes.b) = (self.lanes.a.skip(bytes), self.lanes.b.skip(bytes));
    }

    /// The wider vector size stands for the upper half of the sources.
    #[inline(always)]
    fn widen(&mut self, size: u64) {
        self.skip_sources(self.word.vector_size() - 8);
        self.lanes.result = Elements::of(Vectors::RESULT, 2 * size);
        (self.lanes.count, self.lanes.written) = (self.lanes.count >> self.word.field(30, 1), 16);
    }

    /// The wider vector size stands for the upper half of the destination.
    #[inline(always)]
    fn narrow(&mut self, size: u64) {
        self.lanes.a = Elements::of(self.word.n(), 2 * size);
        self.lanes.b = Elements::of(self.word.m(), 2 * size);
        self.lanes.result = self.lanes.result.skip(self.word.vector_size() - 8);
        self.lanes.count >>= self.word.field(30, 1);
    }

    /// The result starts as the first element, and each lane combines it with one more.
    #[inline(always)]
    fn plan_across(&mut self, size: u64, result_size: u64) {
        let first = self
            .vectors
            .low(self.word.n())
            .extend(size, self.lanes.is_signed);
        self.vectors.set_scalar(Vectors::RESULT, 8, first);
        self.lanes.a = self.lanes.a.skip(size);
        self.lanes.result = Elements::of(Vectors::RESULT, result_size).every(0);
        self.lanes.b = self.lanes.result;
        self.lanes.count = (self.word.vector_size() - size)
            .checked_div(size)
            .unwrap_or(0);
        self.lanes.written = result_size;
    }
}
