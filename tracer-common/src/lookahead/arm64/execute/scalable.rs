//! The part of SVE that copies short runs of bytes. Each predicate that it makes selects the first
//! so many bytes of a vector.

use bytemuck::Zeroable;

use crate::lookahead::arm64::decode::{Op, ScalableOp};
use crate::lookahead::arm64::flags::Flags;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::Value;

/// For each predicate register, how many bytes it selects.
#[derive(Zeroable)]
#[repr(C)]
pub struct Predicates(pub [Value; 16]);

impl Predicates {
    #[inline(always)]
    pub fn forget(&mut self) {
        for predicate in &mut self.0 {
            *predicate = Value::UNKNOWN;
        }
    }
}

impl Machine {
    /// The bytes in the thread's vectors. No CPU for servers has more than 32, except A64FX.
    #[inline(always)]
    pub(super) fn vector_length(&mut self) -> Step<u64> {
        match self.vector_length {
            length @ (16 | 32) => Ok(length),
            _ => self.stop(StopReason::UnknownInstruction),
        }
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_scalable(&mut self) -> Step {
        let (word, length) = (self.word, self.vector_length()?);
        if matches!(self.op, Op::Scalable(ScalableOp::Count)) {
            let count = (length >> word.field(22, 2)) * (word.field(16, 4) + 1);
            self.general.set(word.d(), 8, Value::known(count));
            return Ok(());
        }
        let (start, end) = (self.general.get(word.n()), self.general.get(word.m()));
        let doubt = start.unknown | end.unknown;
        let count = end.bits.saturating_sub(start.bits).min(length);
        self.predicates.0[word.field(0, 4) as usize] = Value::unless(doubt, count);
        // N says that the first byte is selected, Z that none is, and C that the last is not.
        let flags = if count == 0 { 0b0100 } else { 0b1000 } | u64::from(count < length) << 1;
        self.flags = Flags(Value::unless(doubt, flags) & Value::known(0b1110));
        Ok(())
    }
}
