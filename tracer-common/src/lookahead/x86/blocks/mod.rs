//! Runs the thread's code a block at a time.
//!
//! Most instructions are plain integer ones whose operands are all known. Those are translated once
//! into micro-operations, which need no decoding and no bookkeeping of unknown bits. Any other
//! instruction, and any with an unknown operand, goes to the full interpreter in `execute`.

mod cache;
mod micro_op;
mod run;
mod translate;

pub use self::cache::Cache;
pub use self::run::Pause;
use super::host::{Host, Routine};
use super::machine::{Machine, Step};
use super::registers::Register;
use crate::branch::{Branch, MAX_DEPTH};

impl Machine {
    /// Runs micro-operations, and then does what they paused for.
    pub fn step(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        match self.run_micro_ops(host, out)? {
            Pause::Nothing => Ok(()),
            Pause::Translate => host.call(Routine::Translate, self, 0, 0),
            Pause::Interpret => self.interpret_next(host, out),
        }
    }

    /// Runs the whole instruction that the next micro-operation belongs to.
    #[inline(always)]
    pub fn interpret_next(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        self.core.accesses.take_back_latest();
        self.core.work.interpretations += 1;
        self.core
            .begin_instruction(self.blocks.address_of(self.core.code.next))?;
        self.fetch(host)?;
        self.interpret(host, out)
    }

    /// Runs `self.instruction`, which is at the core's `ip`.
    #[inline(always)]
    fn interpret(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        self.registers[Register::IP].bits =
            self.core.ip.wrapping_add(self.instruction.length.into());
        self.execute(host, out)
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
impl Machine {
    fn enter_block(&mut self, host: &mut impl Host) -> Step {
        self.core.accesses.complete();
        self.core
            .begin_instruction(self.registers[Register::IP].bits)?;
        self.find_block(host)
    }

    /// Runs one instruction in the full interpreter.
    pub(super) fn interpret_one(
        &mut self,
        host: &mut impl Host,
        out: &mut [Branch; MAX_DEPTH],
    ) -> Step {
        self.enter_block(host)?;
        self.decode_in_block(self.core.ip % 8);
        self.interpret(host, out)
    }

    /// Runs one instruction as a trace would.
    pub(super) fn run_one(&mut self, host: &mut impl Host, out: &mut [Branch; MAX_DEPTH]) -> Step {
        self.enter_block(host)?;
        self.blocks.start_over(self.core.code.next, self.core.ip);
        self.decode_in_block(self.core.ip % 8);
        self.append_micro_ops(self.core.ip % 8);
        let decoded = self.instruction;
        // With no budget left, a branch ends the run before it looks at its target.
        let budget = core::mem::replace(&mut self.core.budget, bytemuck::Zeroable::zeroed());
        let pause = self.run_micro_ops(host, out);
        self.core.budget = budget;
        match pause {
            Ok(Pause::Interpret) => self.interpret_next(host, out)?,
            Ok(_) => {
                self.registers[Register::IP].bits = self.blocks.address_of(self.core.code.next)
            }
            Err(_) if self.core.outcome() == (1, super::super::StopReason::Budget) => {
                self.registers[Register::IP].bits = out[0].to.0;
            }
            Err(stopped) => return Err(stopped),
        }
        self.instruction = decoded;
        Ok(())
    }
}
