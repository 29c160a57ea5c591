//! Branches, and the check of where an indirect one lands.

use bytemuck::Zeroable;

use crate::branch::{Branch, BranchKind, MAX_DEPTH};
use crate::lookahead::arm64::decode::BranchOp;
use crate::lookahead::arm64::host::Host;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::registers::Register;
use crate::lookahead::arm64::word::Word;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::Value;

/// The kinds of `bti` that the last branch may land on, in a page that BTI guards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(transparent)]
pub struct Landing(u64);

impl Landing {
    const ANYWHERE: Self = Self(0);
    const CALL: Self = Self(1);
    const JUMP: Self = Self(2);
    const EITHER: Self = Self(3);

    /// From the field BTYPE of PSTATE.
    #[inline(always)]
    pub fn from_status(status: u64) -> Self {
        const BY_TYPE: u64 = Landing::EITHER.0 << 2 | Landing::CALL.0 << 4 | Landing::JUMP.0 << 6;
        Self(BY_TYPE >> ((status >> 10 & 3) * 2) & 3)
    }

    #[inline(always)]
    fn is_possible_on(self, word: Word) -> bool {
        const BTI: u32 = 0xd503_241f;
        const PACIASP: u32 = 0xd503_233f;
        const PACIBSP: u32 = 0xd503_237f;
        let offered = match word.0 {
            PACIASP | PACIBSP => Self::CALL.0,
            bits if bits & !(3 << 6) == BTI => word.field(6, 2),
            _ => 0,
        };
        self.0 & offered != 0
    }
}

impl Machine {
    /// Ends the trace if the last branch must not land on the current instruction.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn land(&mut self) -> Step {
        let landing = core::mem::replace(&mut self.landing, Landing::ANYWHERE);
        if self.is_guarded && landing != Landing::ANYWHERE && !landing.is_possible_on(self.word) {
            return self.stop(StopReason::Fault);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn execute_branch(
        &mut self,
        host: &mut impl Host,
        op: BranchOp,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        let (word, ip) = (self.word, self.core.ip);
        let relative =
            |low, width| Value::known(ip.wrapping_add(word.signed(low, width).wrapping_mul(4)));
        let (kind, target) = match op {
            BranchOp::Jump => (BranchKind::Jump, relative(0, 26)),
            BranchOp::Call => (BranchKind::Call, relative(0, 26)),
            BranchOp::IfFlags | BranchOp::IfZero | BranchOp::IfBit => {
                if !self.is_taken(op)? {
                    return Ok(());
                }
                let width = if op == BranchOp::IfBit { 14 } else { 19 };
                (BranchKind::Cond, relative(5, width))
            }
            BranchOp::JumpIndirect => {
                // A stub may reach a function through x16 or x17, and unguarded code in any way.
                let is_stub = matches!(word.n(), Register::X16 | Register::X17);
                self.landing = match is_stub || !self.is_guarded {
                    true => Landing::EITHER,
                    false => Landing::JUMP,
                };
                (BranchKind::IndJump, self.indirect_target(word.n())?)
            }
            BranchOp::CallIndirect => {
                self.landing = Landing::CALL;
                (BranchKind::IndCall, self.indirect_target(word.n())?)
            }
            BranchOp::Return => {
                let source = if word.has(11) {
                    Register::LINK
                } else {
                    word.n()
                };
                (BranchKind::Ret, self.indirect_target(source)?)
            }
        };
        if matches!(op, BranchOp::Call | BranchOp::CallIndirect) {
            self.general.set(Register::LINK, 8, Value::known(self.ip));
        }
        self.ip = target.bits;
        self.core.branch(kind, target, out)?;
        match op {
            BranchOp::IfFlags | BranchOp::IfZero => self.core.watch_loop(host, self.ip),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn is_taken(&mut self, op: BranchOp) -> Step<bool> {
        let word = self.word;
        let (tested, inverts) = (self.general.get(word.d()), Value::known(word.field(24, 1)));
        let taken = match op {
            BranchOp::IfZero => {
                self.core.loops.difference = tested.bits as i32;
                tested.truncate(word.size()).is_zero() ^ inverts
            }
            BranchOp::IfBit => (!tested).bit(word.field(31, 1) << 5 | word.field(19, 5)) ^ inverts,
            _ => self.flags.satisfy(word.field(0, 4)),
        };
        match taken.is_known() {
            true => Ok(taken.bits != 0),
            false => self.stop(StopReason::UnknownCondition),
        }
    }

    #[inline(always)]
    fn indirect_target(&mut self, source: Register) -> Step<Value> {
        let pointer = self.general.get(source);
        let authenticates = self.word.has(11);
        if !authenticates {
            return Ok(pointer);
        }
        self.require_signatures()?;
        Ok(self.stripped(pointer))
    }
}
