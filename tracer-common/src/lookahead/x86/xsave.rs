//! Takes the vector and mask registers from the area in which `xsave` or `xsaves` left them.

use super::float_traps::FloatTraps;
use super::machine::Machine;
use super::registers::Register;
use crate::lookahead::core::value::{Value, opaque, sign_mask};

/// Two words: the parts that are not all zeros, and the parts that a compacted area has room for.
const HEADER_AT: u64 = 512;

// The numbers of the bits in those words.
const IS_COMPACTED: u32 = 63;
const X87: u32 = 0;
const XMM: u32 = 1;
const YMM_UPPER: u32 = 2;
const MPX_BOUNDS: u32 = 3;
const MPX_STATUS: u32 = 4;
const MASKS: u32 = 5;
const ZMM_UPPER: u32 = 6;
const ZMM_HIGH: u32 = 7;

/// Fills words from an offset in the area, and says whether it could.
pub trait Area: FnMut(u64, &mut [u64]) -> bool {}
impl<F: FnMut(u64, &mut [u64]) -> bool> Area for F {}

/// One part of the area. Its marks are words of all ones or all zeros, as every branch on them
/// would double the verifier's work.
#[derive(Clone, Copy)]
struct Part {
    offset: u64,
    /// If not, the registers are zero, whatever the area holds.
    is_saved: u64,
    offset_is_unknown: u64,
}

impl Part {
    /// The part's `index`th group of `N` words.
    #[inline(always)]
    fn group<const N: usize>(self, index: u8, area: &mut impl Area) -> [Value; N] {
        let mut words = [opaque(0); N];
        let was_read = area(self.offset + u64::from(index) * N as u64 * 8, &mut words);
        let unknown = (mark(!was_read) | self.offset_is_unknown) & self.is_saved;
        words.map(|bits| Value {
            bits: bits & self.is_saved,
            unknown,
        })
    }
}

#[inline(always)]
fn mark(holds: bool) -> u64 {
    opaque(holds.into()).wrapping_neg()
}

/// MXCSR and x87's control word. A part that is in its initial state may not have been written.
#[inline(always)]
fn float_controls([saved, layout]: [u64; 2], area: &mut impl Area) -> Option<(u64, u64)> {
    const INITIAL_MXCSR: u64 = 0x1f80;
    const INITIAL_CONTROL_WORD: u64 = 0x37f;
    let mut legacy = [opaque(0); 4];
    area(0, &mut legacy).then_some(())?;
    // The standard form always has MXCSR.
    let has_mxcsr = sign_mask(saved << (63 - XMM) | !layout << (63 - IS_COMPACTED));
    let has_control_word = sign_mask(saved << (63 - X87));
    Some((
        legacy[3] & has_mxcsr | INITIAL_MXCSR & !has_mxcsr,
        legacy[0] & has_control_word | INITIAL_CONTROL_WORD & !has_control_word,
    ))
}

/// Whether the state in an `xsave` area has any floating-point exception unmasked.
#[inline(always)]
pub fn saved_state_unmasks_floats(area: &mut impl Area) -> bool {
    let mut header = [0; 2];
    let controls = area(HEADER_AT, &mut header).then(|| float_controls(header, area));
    (controls.flatten()).is_some_and(|(mxcsr, word)| FloatTraps::of(mxcsr, word).any())
}

impl Machine {
    /// Makes the vector and mask registers known, between [`Self::start`] and the first step.
    #[inline(always)]
    pub fn load_vectors(&mut self, area: &mut impl Area) {
        let mut header = [0; 2];
        if !area(HEADER_AT, &mut header) {
            return;
        }
        if let Some((mxcsr, control_word)) = float_controls(header, area) {
            self.float_traps = FloatTraps::of(mxcsr, control_word);
            self.set_mxcsr(Value::known(mxcsr));
        }
        let [saved, layout] = header;
        let part = |bit, offset| Part {
            offset,
            is_saved: sign_mask(saved << (63 - bit)),
            offset_is_unknown: 0,
        };
        (self.stale_vectors, self.spare_elements) = (0, i64::MAX);
        self.load_lanes::<2>(part(XMM, 160), 0, 0, area);
        self.load_lanes::<2>(part(YMM_UPPER, 576), 0, 2, area);

        // In the standard form, each maker has its own place for AVX-512. No CPU with AVX-512
        // lacks the compacted form, and Linux prefers that.
        let room = |bit: u32| (layout >> bit & 1) * 64;
        let avx512 = |bit, offset: u64| Part {
            offset_is_unknown: !sign_mask(layout << (63 - IS_COMPACTED)),
            ..part(bit, 832 + room(MPX_BOUNDS) + room(MPX_STATUS) + offset)
        };
        for (number, mask) in (0..).zip(avx512(MASKS, 0).group::<8>(0, area)) {
            self.registers[Register(Register::K0.0 + number)] = mask;
        }
        self.load_lanes::<4>(avx512(ZMM_UPPER, 64), 0, 4, area);
        self.load_lanes::<8>(avx512(ZMM_HIGH, 576), 16, 0, area);
    }

    /// Sets `N` lanes in each of sixteen registers.
    #[inline(always)]
    fn load_lanes<const N: usize>(
        &mut self,
        part: Part,
        first_register: u8,
        first_lane: u64,
        area: &mut impl Area,
    ) {
        for index in 0..16 {
            let register = &mut self.vectors[Register(first_register + index)];
            for (lane, value) in (first_lane..).zip(part.group::<N>(index, area)) {
                register.set_lane(lane, value);
            }
        }
    }
}
