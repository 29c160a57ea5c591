//! Element-wise arithmetic, on all the elements of a 64-bit lane at once.

use crate::lookahead::core::value::{Value, low_bytes, sign_mask};
use crate::lookahead::x86::decode::op::{LaneOp, Op};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::{LANES, Register, Vector};

/// The constants for one size of element. A set of elements is held as their top bits.
pub struct Elements {
    pub per_lane: u64,
    /// The place of an element's top bit.
    top: u64,
    /// The first element's bits.
    first: u64,
    /// Each element's lowest bit, and its highest.
    lows: u64,
    highs: u64,
    /// Bit `n` of each element `n`.
    diagonal: u64,
    /// Multiplying by this moves each element's lowest bit to the top of the lane.
    gatherer: u64,
}

/// By half their size, which leaves one entry unused.
static ELEMENTS: [Elements; 8] = {
    let mut table = [const { Elements::new(8) }; 8];
    table[0] = Elements::new(1);
    table[1] = Elements::new(2);
    table[2] = Elements::new(4);
    table
};

impl Elements {
    const fn new(size: u64) -> Self {
        let (per_lane, width, first) = (8 / size, size * 8, low_bytes(size));
        let (mut diagonal, mut gatherer, mut index) = (0, 0, 0);
        while index < per_lane {
            diagonal |= 1 << (index * width + index);
            gatherer |= 1 << (64 - per_lane + index - index * width);
            index += 1;
        }
        let (lows, top) = (u64::MAX / first, width - 1);
        Self {
            per_lane,
            top,
            first,
            lows,
            highs: lows << top,
            diagonal,
            gatherer,
        }
    }

    #[inline(always)]
    pub fn of_size(size: u64) -> &'static Self {
        &ELEMENTS[size as usize / 2 % 8]
    }

    /// Fills each element of a set with ones.
    #[inline(always)]
    fn fill(&self, set: u64) -> u64 {
        ((set & self.highs) >> self.top).wrapping_mul(self.first)
    }

    #[inline(always)]
    pub fn nonzero(&self, bits: u64) -> u64 {
        self.fill((bits & !self.highs).wrapping_add(!self.highs) | bits)
    }

    #[inline(always)]
    fn sum(&self, a: u64, b: u64) -> u64 {
        (a & !self.highs).wrapping_add(b & !self.highs) ^ (a ^ b) & self.highs
    }

    #[inline(always)]
    fn difference(&self, a: u64, b: u64) -> u64 {
        (a | self.highs).wrapping_sub(b & !self.highs) ^ (a ^ !b) & self.highs
    }

    #[inline(always)]
    pub fn below(&self, a: u64, b: u64) -> u64 {
        self.fill(!a & b | !(a ^ b) & self.difference(a, b))
    }

    #[inline(always)]
    fn less(&self, a: u64, b: u64) -> u64 {
        self.below(a ^ self.highs, b ^ self.highs)
    }

    #[inline(always)]
    pub fn repeat(&self, bits: u64) -> u64 {
        (bits & self.first).wrapping_mul(self.lows)
    }

    /// Fills element `n` with bit `n`.
    #[inline(always)]
    pub fn expand(&self, bits: u64) -> u64 {
        self.nonzero(self.repeat(bits) & self.diagonal)
    }

    /// The top bit of each element in the first `size` bytes.
    #[inline(always)]
    pub fn signs_of(&self, vector: &Vector, size: u64) -> Value {
        let gather = |bits: u64| (bits >> self.top & self.lows).wrapping_mul(self.gatherer);
        let mut signs = Value::ZERO;
        for lane in 0..LANES {
            if lane * 8 >= size {
                break;
            }
            let part = vector
                .lane(lane)
                .rearrange(gather)
                .shift_right(64 - self.per_lane);
            signs = signs ^ part.shift_left(lane * self.per_lane);
        }
        signs
    }

    /// One bit for each element of an XMM register that `test` fills with ones.
    #[inline(always)]
    pub fn set_of_text(&self, vector: &Vector, test: impl Fn(u64) -> u64) -> u64 {
        let gather = |lane| {
            (test(vector.lane(lane).bits) & self.lows).wrapping_mul(self.gatherer)
                >> ((64 - self.per_lane) % 64)
        };
        gather(0) | gather(1) << (self.per_lane % 64)
    }

    /// `sum` is `a` plus or minus another number. It is replaced where `overflow` has a sign.
    #[inline(always)]
    fn saturate_signed(&self, a: u64, sum: u64, overflow: u64) -> u64 {
        sum ^ (sum ^ self.fill(a) ^ !self.highs) & self.fill(overflow)
    }

    #[inline(always)]
    fn negate_where(&self, bits: u64, filled: u64) -> u64 {
        self.difference(bits ^ filled, filled)
    }

    #[inline(always)]
    fn shift(&self, op: LaneOp, bits: u64, count: u64) -> u64 {
        let places = count.min(self.top);
        let kept = if count > self.top {
            0
        } else {
            self.repeat(self.first >> places)
        };
        match op {
            LaneOp::ShiftUp | LaneOp::ShiftUpBy => (bits & kept) << places,
            LaneOp::ShiftDown | LaneOp::ShiftDownBy => bits >> places & kept,
            _ => bits >> places & kept | self.fill(bits) & !kept,
        }
    }

    /// An operation whose result depends on every bit of both elements.
    #[inline(always)]
    fn combine(&self, op: LaneOp, a: u64, b: u64, predicate: u64) -> u64 {
        let pick = |first: u64| b ^ (a ^ b) & first;
        match op {
            LaneOp::Sum => self.sum(a, b),
            LaneOp::Difference => self.difference(a, b),
            LaneOp::SaturatedSum => self.sum(a, b) | self.below(!a, b),
            LaneOp::SaturatedDifference => self.difference(a, b) & !self.below(a, b),
            LaneOp::SaturatedSumSigned => {
                self.saturate_signed(a, self.sum(a, b), !(a ^ b) & (a ^ self.sum(a, b)))
            }
            LaneOp::SaturatedDifferenceSigned => self.saturate_signed(
                a,
                self.difference(a, b),
                (a ^ b) & (a ^ self.difference(a, b)),
            ),
            LaneOp::Average => (a | b).wrapping_sub(((a ^ b) & !self.lows) >> 1),
            LaneOp::Magnitude => self.negate_where(b, self.fill(b)),
            LaneOp::WithSign => self.negate_where(a, self.fill(b)) & self.nonzero(b),
            LaneOp::Equal => !self.nonzero(a ^ b),
            LaneOp::Greater => self.less(b, a),
            LaneOp::Minimum => pick(self.below(a, b)),
            LaneOp::Maximum => pick(self.below(b, a)),
            LaneOp::MinimumSigned => pick(self.less(a, b)),
            LaneOp::MaximumSigned => pick(self.less(b, a)),
            LaneOp::AnyCommon => self.nonzero(a & b),
            LaneOp::NoneCommon => !self.nonzero(a & b),
            LaneOp::Compare | LaneOp::CompareSigned => {
                let less = if op == LaneOp::Compare {
                    self.below(a, b)
                } else {
                    self.less(a, b)
                };
                // Equal, less, either, neither; then the opposites of those.
                let holds = |truth: u64| sign_mask(truth << (63 - predicate % 8));
                !self.nonzero(a ^ b) & holds(0x55) ^ less & holds(0x66) ^ holds(0xf0)
            }
            _ => (a & low_bytes(4)) * (b & low_bytes(4)),
        }
    }
}

/// `vpternlog`: each bit of the result is the bit of `table` that the three inputs' bits name.
#[inline(always)]
fn ternary(table: u64, first: Value, second: Value, third: Value) -> Value {
    let pick = |by: u64, one: u64, zero: u64| zero ^ (zero ^ one) & by;
    let entry = |index: u64| sign_mask(table << (63 - index));
    let pair = |index| pick(third.bits, entry(index + 1), entry(index));
    let four = |index| pick(second.bits, pair(index + 2), pair(index));
    let matters = |distance: u64, entries: u64| {
        sign_mask(((table ^ table >> distance) & entries).wrapping_neg())
    };
    Value {
        bits: pick(first.bits, four(4), four(0)),
        unknown: first.unknown & matters(4, 0x0f)
            | second.unknown & matters(2, 0x33)
            | third.unknown & matters(1, 0x55),
    }
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::x86) fn compute_lane(&mut self, lane: u64) -> Step {
        let (Op::Lanes(op, _) | Op::LanesToMask(op, _)) = self.instruction.op else {
            return Ok(());
        };
        let (elements, immediate) = (self.elements(), self.instruction.immediate & 0xff);
        let (mut a, mut b) = (self.vector_a().lane(lane), self.vector_b().lane(lane));
        let cancels = matches!(op, LaneOp::BitXor | LaneOp::Difference | LaneOp::Equal);
        if cancels && self.instruction.a == self.instruction.b {
            (a, b) = (Value::ZERO, Value::ZERO);
        }
        let result = match op {
            LaneOp::BitAnd => a & b,
            LaneOp::BitAndNot => !a & b,
            LaneOp::BitOr => a | b,
            LaneOp::BitXor => a ^ b,
            LaneOp::Ternary => ternary(
                immediate,
                self.vectors[self.instruction.destination].lane(lane),
                a,
                b,
            ),
            LaneOp::Broadcast => self
                .vector_b()
                .lane(0)
                .rearrange(|bits| elements.repeat(bits)),
            LaneOp::BroadcastGeneral => self.b().rearrange(|bits| elements.repeat(bits)),
            LaneOp::ShiftUp | LaneOp::ShiftDown | LaneOp::ShiftDownSigned => {
                b.rearrange(|bits| elements.shift(op, bits, immediate))
            }
            LaneOp::ShiftUpBy | LaneOp::ShiftDownBy | LaneOp::ShiftDownSignedBy => {
                let count = self.vector_b().lane(0);
                a.rearrange(|bits| elements.shift(op, bits, count.bits))
                    ^ Value::unless(count.unknown, 0)
            }
            LaneOp::FromMask => self
                .b()
                .shift_right(lane.wrapping_mul(elements.per_lane))
                .rearrange(|bits| elements.expand(bits)),
            LaneOp::BlendBySign => {
                // Without VEX there is no immediate, and the mask is in xmm0.
                let mask = self.vectors[Register(immediate as u8 >> 4)].lane(lane);
                let mask = mask.rearrange(|bits| elements.fill(bits));
                b & mask | a & !mask
            }
            LaneOp::DistanceSum => {
                const EVEN_BYTES: u64 = 0x00ff_00ff_00ff_00ff;
                let distances = elements.negate_where(
                    elements.difference(a.bits, b.bits),
                    elements.below(a.bits, b.bits),
                );
                let pairs = (distances & EVEN_BYTES) + (distances >> 8 & EVEN_BYTES);
                Value::unless(
                    a.unknown | b.unknown,
                    pairs.wrapping_mul(0x0001_0001_0001_0001) >> 48,
                )
                .truncate(2)
            }
            _ => Value {
                unknown: elements.nonzero(a.unknown | b.unknown),
                bits: elements.combine(op, a.bits, b.bits, immediate),
            },
        };
        self.result.set_lane(lane, result);
        Ok(())
    }
}
