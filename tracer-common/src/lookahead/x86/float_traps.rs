//! Ends a trace where a floating-point instruction may raise a signal.
//!
//! The masks of floating-point exceptions stay in the CPU during an interrupt. A first trace
//! therefore goes by the kernel's last copy of them, and only a retrace knows them for certain.

use bytemuck::Zeroable;

use super::machine::{Machine, Step};
use super::registers::Register;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, opaque};

/// MXCSR starts with six flags that note past exceptions. Its masks come in the same order.
const STATUS: u64 = 0x3f;
const MASKS_SHIFT: u64 = 7;
const INEXACT: u64 = 1 << 5;
const X87_SHIFT: u64 = 8;
const ROUNDING_SHIFT: u64 = 13;

/// The exceptions that may be unmasked: SSE's in the low byte, and x87's in the next.
#[derive(Clone, Copy, Zeroable)]
pub struct FloatTraps(u64);

impl FloatTraps {
    #[inline(always)]
    pub fn all_if(condition: bool) -> Self {
        Self(opaque(condition.into()) * (STATUS | STATUS << X87_SHIFT))
    }

    /// From MXCSR and x87's control word.
    #[inline(always)]
    pub fn of(mxcsr: u64, control_word: u64) -> Self {
        Self(!mxcsr >> MASKS_SHIFT & STATUS | (!control_word & STATUS) << X87_SHIFT)
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        self.0 != 0
    }
}

impl Machine {
    /// Takes a new MXCSR. A mask that is unknown is taken to stay as it was, since programs read
    /// MXCSR, change the rounding mode, and write it back.
    #[inline(always)]
    pub(super) fn set_mxcsr(&mut self, value: Value) {
        let known = !value.unknown >> MASKS_SHIFT & STATUS;
        self.float_traps.0 = self.float_traps.0 & !known | !value.bits >> MASKS_SHIFT & known;
        // The flags of past exceptions are not tracked.
        self.registers[Register::MXCSR] = value.truncate(4).merge(STATUS, Value::UNKNOWN);
    }

    /// Takes a new x87 control word.
    #[inline(always)]
    pub(super) fn set_control_word(&mut self, value: Value) {
        self.float_traps.0 |= ((!value).ones() & STATUS) << X87_SHIFT;
    }

    /// The rounding mode, as MXCSR numbers it, if it is known.
    #[inline(always)]
    pub(super) fn rounding(&self) -> Value {
        let mxcsr = self.registers[Register::MXCSR];
        mxcsr.rearrange(|bits| bits >> ROUNDING_SHIFT & 3)
    }

    /// Call this for an instruction whose operands and result are not looked at.
    #[inline(always)]
    pub(super) fn check_skipped_float(&mut self) -> Step {
        match self.float_traps.any() {
            true => self.stop_before_trap(),
            false => Ok(()),
        }
    }

    /// Call this for a computed SSE instruction. A *tame* one is known to raise nothing worse than
    /// an inexact result. One with known operands that is not tame most likely raises more.
    #[inline(always)]
    pub(super) fn check_float(&mut self, is_tame: bool, has_known_operands: bool) -> Step {
        let possible = if is_tame { INEXACT } else { STATUS };
        let knows_masks = self.registers[Register::MXCSR].unknown >> MASKS_SHIFT & STATUS == 0;
        if self.float_traps.0 & possible != 0 || !is_tame && has_known_operands && !knows_masks {
            return self.stop_before_trap();
        }
        Ok(())
    }

    #[inline(always)]
    fn stop_before_trap(&mut self) -> Step {
        self.doubts.from_vectors = true;
        self.stop(StopReason::FloatTrap)
    }
}
