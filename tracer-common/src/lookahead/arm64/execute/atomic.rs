//! The atomics of LSE, and store-exclusives.

use super::lane::{greater, is_equal};
use crate::lookahead::arm64::decode::{AtomicOp, Op};
use crate::lookahead::arm64::host::{Host, Routine};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::core::value::{Value, opaque};

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn execute_atomic(&mut self, host: &mut impl Host) -> Step {
        self.core.spend(2);
        // Each step goes through the machine, since the calls below leave little of eBPF's stack.
        for index in 0..2 {
            if opaque(index) >= self.transfer.pieces {
                break;
            }
            let old = self
                .core
                .load(host, self.piece_address(index), self.transfer.size)?;
            self.transfer.old[index as usize % 2] = old;
        }
        host.call(Routine::Combine, self, 0, 0)?;
        for index in 0..2 {
            if opaque(index) >= self.transfer.pieces {
                break;
            }
            let new = self.transfer.new[index as usize % 2];
            self.core
                .store(host, self.piece_address(index), self.transfer.size, new)?;
        }
        Ok(())
    }

    /// Finds an atomic's new pieces from its old ones, and sets its registers.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn combine(&mut self) -> Step {
        let Op::Atomic(op) = self.op else {
            return Ok(());
        };
        let (word, size, old) = (self.word, self.transfer.size, &self.transfer.old);
        match op {
            AtomicOp::Update => {
                self.transfer.new[0] = self.updated(old[0]);
                self.general.set(word.d(), size, self.transfer.old[0]);
            }
            AtomicOp::CompareAndSwap => {
                let matches = is_equal(old[0], self.general.get(word.m()).truncate(size));
                self.transfer.new[0] = matches.select(self.general.get(word.d()), old[0]);
                self.general.set(word.m(), size, old[0]);
            }
            AtomicOp::CompareAndSwapPair => {
                let expected = |index| self.general.get(word.m().plus(index)).truncate(size);
                let matches = is_equal(old[0], expected(0)) & is_equal(old[1], expected(1));
                for (index, (new, old)) in (0..).zip(self.transfer.new.iter_mut().zip(old)) {
                    *new = matches.select(self.general.get(word.d().plus(index)), *old);
                }
                self.general.set(word.m(), size, old[0]);
                self.general.set(word.m().plus(1), size, old[1]);
            }
            // It may fail for no reason, so neither its status nor what memory then holds is known.
            AtomicOp::StoreExclusive => {
                self.transfer.new[0] = old[0].either(self.general.get(word.d()));
                self.transfer.new[1] = old[1].either(self.general.get(word.a()));
                self.general.set(word.m(), 4, Value::UNKNOWN.bit(0));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn updated(&self, old: Value) -> Value {
        let (operand, size) = (self.general.get(self.word.m()), self.transfer.size);
        match self.word.field(12, 4) {
            0 => old + operand,
            1 => old & !operand,
            2 => old ^ operand,
            3 => old | operand,
            // smax, smin, umax and umin.
            kind @ 4..8 => {
                let is_signed = kind < 6;
                let (a, b) = (old.extend(size, is_signed), operand.extend(size, is_signed));
                (greater(a, b, is_signed) ^ Value::known(kind % 2)).select(a, b)
            }
            _ => operand,
        }
    }
}
