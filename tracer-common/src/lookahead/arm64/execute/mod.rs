//! Runs the current instruction.

mod atomic;
mod bits;
mod branch;
mod float;
mod integer;
mod lane;
mod moves;
mod order;
mod pieces;
mod product;
mod scalable;
mod signature;
mod sum;
mod system;
mod transfer;
mod vector;

use super::decode::Op;
use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::core::stop::StopReason;
pub use branch::Landing;
pub use float::FloatWork;
pub use scalable::Predicates;
pub use transfer::Transfer;
pub use vector::Lanes;

impl Machine {
    #[inline(always)]
    pub(super) fn execute(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        if !matches!(
            self.op,
            Op::Nothing | Op::Branch(_) | Op::Transfer(_) | Op::Atomic(_)
        ) {
            host.call(Routine::Pace, self, 0, 0)?;
        }
        match self.op {
            Op::Trap => self.stop(StopReason::Fault),
            Op::Unknown => self.stop(StopReason::UnknownInstruction),
            Op::Nothing => Ok(()),
            Op::Pause => self.stop(StopReason::Pause),
            Op::Syscall => self.stop(StopReason::Syscall),
            Op::Branch(op) => self.execute_branch(host, op, out),
            Op::Sum(_) => host.call(Routine::Sum, self, 0, 0),
            Op::Integer(_) => host.call(Routine::Integer, self, 0, 0),
            Op::Bits(_) => host.call(Routine::Bits, self, 0, 0),
            Op::Product(_) => host.call(Routine::Product, self, 0, 0),
            Op::System(_) => host.call(Routine::System, self, 0, 0),
            Op::Signature(_) => host.call(Routine::Signature, self, 0, 0),
            Op::Transfer(_) => self.execute_transfer(host),
            Op::Atomic(_) => {
                host.call(Routine::PlanTransfer, self, 0, 0)?;
                host.call(Routine::CheckTransfer, self, 0, 0)?;
                host.call(Routine::Atomic, self, 0, 0)
            }
            Op::Move(_) => host.call(Routine::Move, self, 0, 0),
            Op::Vector(..) => host.call(Routine::Vector, self, 0, 0),
            Op::Order(_) => host.call(Routine::Order, self, 0, 0),
            Op::Scalable(_) => host.call(Routine::Scalable, self, 0, 0),
            Op::Float(_) => host.call(Routine::Float, self, 0, 0),
        }
    }
}
