//! Pointer authentication.
//!
//! A signature depends on a secret key, so its bits are unknown. Authenticating a pointer gives its
//! address back. That a signature is wrong cannot be seen: the program is then about to crash.

use crate::lookahead::arm64::decode::{Op, SignatureOp};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::registers::Register;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{EACH_BYTE, Value, nonzero_bytes};

/// Stripping a pointer fills the signature's place with copies of this bit.
const HALF_BIT: u64 = 55;

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_signature(&mut self) -> Step {
        let Op::Signature(op) = self.op else {
            return Ok(());
        };
        let register = match op {
            SignatureOp::SignLink | SignatureOp::StripLink => Register::LINK,
            SignatureOp::SignX17 | SignatureOp::StripX17 => Register::X17,
            SignatureOp::Sign | SignatureOp::Strip => {
                self.require_signatures()?;
                self.word.d()
            }
        };
        let pointer = self.general.get(register);
        let result = match op {
            SignatureOp::Sign | SignatureOp::SignLink | SignatureOp::SignX17 => {
                self.signed = match self.has_signed {
                    true => self.signed.either(pointer),
                    false => pointer,
                };
                self.has_signed = true;
                pointer.merge(self.cpu.signature_mask, Value::UNKNOWN)
            }
            _ => self.stripped(pointer),
        };
        self.general.set(register, 8, result);
        Ok(())
    }

    /// Call this for an instruction that is no hint, and so traps on a CPU without signatures.
    #[inline(always)]
    pub(super) fn require_signatures(&mut self) -> Step {
        match self.cpu.signature_mask {
            0 => self.stop(StopReason::Fault),
            _ => Ok(()),
        }
    }

    /// Memory marks whole bytes as unknown, so there a signature also hides the bits beside it. A
    /// pointer that lacks only those bytes was signed in this trace, and has what all such have.
    #[inline(always)]
    pub(super) fn stripped(&self, mut pointer: Value) -> Value {
        let mask = self.cpu.signature_mask;
        let bytes = (nonzero_bytes(mask) >> 7 & EACH_BYTE) * 0xff;
        if self.has_signed && pointer.unknown & !bytes == 0 {
            pointer = pointer.merge(pointer.unknown, self.signed);
        }
        let half = pointer.bit(HALF_BIT);
        pointer.merge(mask, half.rearrange(u64::wrapping_neg))
    }
}
