//! The system registers that user code reads and writes.

use crate::lookahead::arm64::decode::{Op, SystemOp};
use crate::lookahead::arm64::flags::Flags;
use crate::lookahead::arm64::host::Host;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::Value;

/// The bits of FPCR that enable traps, and those of the alternate floating-point behaviour.
const ODD_MODES: u64 = 0x9f00 | 0b111;
const ROUNDING_SHIFT: u64 = 22;

/// FPCR has the two bits of a rounding mode in the opposite order to `softfloat`.
#[inline(always)]
pub(super) const fn rounding_mode(bits: u64) -> u64 {
    (bits & 1) << 1 | bits >> 1 & 1
}

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_system(&mut self, host: &mut impl Host) -> Step {
        let Op::System(op) = self.op else {
            return Ok(());
        };
        let register = self.word.d();
        match op {
            SystemOp::ReadThreadPointer => {
                let pointer = self.checked_thread_pointer(host);
                self.general.set(register, 8, pointer);
            }
            SystemOp::ReadFlags => self.general.set(register, 8, self.flags.to_status()),
            SystemOp::ReadZeroing => {
                self.general
                    .set(register, 8, Value::known(self.cpu.zeroing));
            }
            // The clock is among these registers.
            SystemOp::ReadUnknown if self.traps_on_clock => return self.stop(StopReason::Fault),
            SystemOp::ReadUnknown => self.general.set(register, 8, Value::UNKNOWN),
            SystemOp::WriteThreadPointer => {
                self.thread_pointer = self.general.get(register);
                self.may_have_old_thread_pointer = false;
            }
            SystemOp::WriteFlags => self.flags = Flags::from_status(self.general.get(register)),
            SystemOp::WriteFloatControl => self.set_float_control(self.general.get(register)),
        }
        Ok(())
    }

    /// Takes a new FPCR. A mode bit that is unknown is taken to stay as it was, since programs read
    /// FPCR, change the rounding mode, and write it back.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn set_float_control(&mut self, value: Value) {
        self.has_odd_float_mode |= value.ones() & ODD_MODES != 0;
        self.rounding = value.shift_right(ROUNDING_SHIFT).rearrange(rounding_mode);
    }

    /// Call this for an instruction that can raise a floating-point exception.
    #[inline(always)]
    pub(super) fn check_float_mode(&mut self) -> Step {
        match self.has_odd_float_mode {
            true => self.stop(StopReason::FloatTrap),
            false => Ok(()),
        }
    }
}
