//! Finds what a load, store or atomic accesses. The access is then made in pieces of up to eight bytes.

use bytemuck::Zeroable;

use crate::lookahead::arm64::decode::{Addressing, AtomicOp, Op};
use crate::lookahead::arm64::host::{Host, Routine};
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::registers::{Register, Vectors};
use crate::lookahead::core::accesses::AccessKind;
use crate::lookahead::core::stop::StopReason;
use crate::lookahead::core::value::{Value, opaque};

/// Four vectors of single bytes, or the largest block that `dc zva` is followed through.
const MOST_PIECES: u64 = 64;
/// The top byte of a data address is a tag, which does not choose the memory.
const TAG: u64 = 0xff << 56;

/// Which register, and which part of it, each piece belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Layout {
    /// One or two general registers.
    General,
    /// One or two vector registers, of one piece each.
    Scalars,
    /// One or two vector registers, of two pieces each.
    Quads,
    Consecutive,
    Interleaved,
    OneLane,
    AllLanes,
    Zeros,
    /// The start of an SVE vector. The last piece may be short.
    Predicated,
}

/// The current instruction's access.
#[derive(Zeroable)]
#[repr(C)]
pub struct Transfer {
    pub address: Value,
    /// The new value of the base register, if `updates_base` is set.
    new_base: Value,
    /// The bytes in a piece.
    pub size: u64,
    pub pieces: u64,
    /// The bits that must be clear in the address.
    alignment: u64,
    /// A signed load extends its piece to this many bytes. It is 0 for any other.
    pub signed_size: u64,
    /// The number of interleaved registers, where the one lane is, or how many bytes are selected.
    pub detail: u64,
    /// The pieces that an atomic finds in memory, and those that it leaves there.
    pub old: [Value; 2],
    pub new: [Value; 2],
    pub layout: Layout,
    loads: bool,
    updates_base: bool,
    is_through_sp: bool,
}

impl Machine {
    #[inline(always)]
    pub(super) fn execute_transfer(&mut self, host: &mut impl Host) -> Step {
        host.call(Routine::PlanTransfer, self, 0, 0)?;
        host.call(Routine::CheckTransfer, self, 0, 0)?;
        for index in 0..MOST_PIECES {
            // Else the compiler would merge both bounds into one that the verifier cannot follow.
            if opaque(index) >= self.transfer.pieces {
                break;
            }
            match self.transfer.loads {
                true => host.call(Routine::LoadPiece, self, index, 0)?,
                false => host.call(Routine::StorePiece, self, index, 0)?,
            }
        }
        if self.transfer.layout == Layout::Predicated {
            self.vectors.mark_extended(self.word.d());
        }
        if self.transfer.updates_base {
            self.general
                .set_or_sp(self.word.n(), 8, self.transfer.new_base);
        }
        Ok(())
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn plan_transfer(&mut self) -> Step {
        let (word, transfer) = (self.word, &mut self.transfer);
        transfer.address = self.general.get_or_sp(word.n());
        transfer.is_through_sp = word.n() == Register::ZERO_OR_SP;
        (transfer.size, transfer.pieces) = (1 << word.field(30, 2), 1);
        (transfer.alignment, transfer.signed_size) = (opaque(0), 0);
        (transfer.loads, transfer.updates_base) = (word.has(22), false);
        transfer.layout = Layout::General;
        match self.op {
            Op::Transfer(addressing) => self.plan_addressing(addressing),
            Op::Atomic(AtomicOp::CompareAndSwapPair) => {
                (transfer.size, transfer.pieces) = (4 << word.field(30, 1), 2);
                self.require_alignment()
            }
            Op::Atomic(AtomicOp::StoreExclusive) => self.plan_addressing(Addressing::Ordered),
            _ => self.require_alignment(),
        }
    }

    #[inline(always)]
    fn plan_addressing(&mut self, addressing: Addressing) -> Step {
        let word = self.word;
        match addressing {
            Addressing::Scaled => {
                let scale = self.plan_single();
                self.add_offset(Value::known(word.field(10, 12) << scale));
            }
            Addressing::Unscaled => {
                self.plan_single();
                self.index_base(word.signed(12, 9), word.field(10, 2));
            }
            Addressing::Indexed => {
                let shift = self.plan_single() * word.field(12, 1);
                self.add_offset(self.extended_operand(shift));
            }
            Addressing::Literal => {
                self.plan_registers(1);
                let address = self.core.ip.wrapping_add(word.signed(5, 19) << 2);
                self.transfer.address = Value::known(address);
                (self.transfer.loads, self.transfer.is_through_sp) = (true, false);
            }
            Addressing::Pair => {
                let scale = self.plan_registers(2);
                self.index_base(word.signed(15, 7) << scale, word.field(23, 2));
            }
            Addressing::Ordered => {
                self.transfer.pieces += word.field(21, 1);
                return self.require_alignment();
            }
            Addressing::Acquiring => {
                self.transfer.loads = true;
                return self.require_alignment();
            }
            Addressing::OrderedUnscaled => {
                self.add_offset(Value::known(word.signed(12, 9)));
                return self.require_alignment();
            }
            Addressing::ZeroBlock => return self.plan_zeroing(),
            Addressing::Predicated => return self.plan_predicated(),
            _ => self.plan_structure(addressing),
        }
        Ok(())
    }

    /// Returns the logarithm of the register's size.
    #[inline(always)]
    fn plan_single(&mut self) -> u64 {
        let (word, transfer) = (self.word, &mut self.transfer);
        match (word.has(26), word.has(23)) {
            (true, true) => {
                (transfer.layout, transfer.size, transfer.pieces) = (Layout::Quads, 8, 2);
                return 4;
            }
            (true, false) => transfer.layout = Layout::Scalars,
            (false, true) => {
                (transfer.loads, transfer.signed_size) = (true, 8 >> word.field(22, 1))
            }
            (false, false) => {}
        }
        word.field(30, 2)
    }

    /// Likewise for a literal or a pair, which has `count` registers.
    #[inline(always)]
    fn plan_registers(&mut self, count: u64) -> u64 {
        let (kind, transfer) = (self.word.field(30, 2), &mut self.transfer);
        transfer.pieces = count;
        let scale = match (self.word.has(26), kind) {
            (true, 2) => {
                (transfer.layout, transfer.size, transfer.pieces) = (Layout::Quads, 8, 2 * count);
                return 4;
            }
            (true, _) => {
                transfer.layout = Layout::Scalars;
                2 + kind
            }
            (false, 0) => 2,
            (false, _) if kind == count => 3,
            // `ldrsw` and `ldpsw` have the kind that is left.
            (false, _) => {
                transfer.signed_size = 8;
                2
            }
        };
        transfer.size = 1 << scale;
        scale
    }

    #[inline(always)]
    fn plan_structure(&mut self, addressing: Addressing) {
        let (word, transfer) = (self.word, &mut self.transfer);
        let element_scale = word.field(10, 2);
        transfer.size = 1 << element_scale;
        match addressing {
            Addressing::Consecutive => {
                let registers = match word.field(12, 4) {
                    0b0111 => 1,
                    0b1010 => 2,
                    0b0110 => 3,
                    _ => 4,
                };
                (transfer.layout, transfer.size) = (Layout::Consecutive, 8);
                transfer.pieces = registers * word.vector_size() / 8;
            }
            Addressing::Interleaved => {
                (transfer.layout, transfer.detail) = (Layout::Interleaved, 4 - word.field(14, 2));
                transfer.pieces = (transfer.detail * word.vector_size()) >> element_scale;
            }
            Addressing::OneLane => {
                let scale = word.field(14, 2) + word.field(15, 1) * word.field(10, 1);
                (transfer.layout, transfer.size) = (Layout::OneLane, 1 << scale);
                let place = word.field(30, 1) << 3 | word.field(10, 3);
                transfer.detail = place >> scale << scale;
            }
            _ => {
                transfer.layout = Layout::AllLanes;
                transfer.pieces = 1 + (word.field(13, 1) << 1 | word.field(21, 1));
            }
        }
        let increment = match word.m() {
            Register::ZERO_OR_SP => Value::known(transfer.size.wrapping_mul(transfer.pieces)),
            register => self.general.get(register),
        };
        (transfer.new_base, transfer.updates_base) = (transfer.address + increment, word.has(23));
    }

    #[inline(always)]
    fn plan_zeroing(&mut self) -> Step {
        // Bit 4 says that the instruction is prohibited, and so makes the block too large here.
        let (bytes, transfer) = (4 << (self.cpu.zeroing % 32), &mut self.transfer);
        if !(8..=8 * MOST_PIECES).contains(&bytes) {
            return self.stop(StopReason::UnknownInstruction);
        }
        transfer.address = self.general.get(self.word.d()) & Value::known(!(bytes - 1));
        (transfer.layout, transfer.size, transfer.pieces) = (Layout::Zeros, 8, bytes / 8);
        (transfer.loads, transfer.is_through_sp) = (false, false);
        Ok(())
    }

    #[inline(always)]
    fn plan_predicated(&mut self) -> Step {
        let (word, length) = (self.word, self.vector_length()?);
        let (selected, transfer) = (
            self.predicates.0[word.field(10, 3) as usize],
            &mut self.transfer,
        );
        // Without the predicate, it is not known which addresses are accessed.
        transfer.address.unknown |= selected.unknown;
        (transfer.layout, transfer.loads) = (Layout::Predicated, !word.has(30));
        (transfer.size, transfer.pieces) = (8, selected.bits.div_ceil(8));
        transfer.detail = selected.bits;
        if transfer.loads {
            self.vectors.set_scalar(word.d(), 8, Value::ZERO);
            self.vectors
                .set_scalar(Vectors::extension(word.d()), 8, Value::ZERO);
        } else {
            self.vectors.refresh_extension(word.d());
        }
        self.add_offset(Value::known(word.signed(16, 4).wrapping_mul(length)));
        Ok(())
    }

    #[inline(always)]
    fn add_offset(&mut self, offset: Value) {
        self.transfer.address = self.transfer.address + offset;
    }

    /// Odd modes update the base, and mode 1 does so only after the access.
    #[inline(always)]
    fn index_base(&mut self, offset: u64, mode: u64) {
        let transfer = &mut self.transfer;
        (transfer.new_base, transfer.updates_base) =
            (transfer.address.offset(offset), mode % 2 == 1);
        if mode != 1 {
            transfer.address = transfer.new_base;
        }
    }

    #[inline(always)]
    fn require_alignment(&mut self) -> Step {
        let transfer = &mut self.transfer;
        transfer.alignment = transfer.size.wrapping_mul(transfer.pieces).wrapping_sub(1);
        Ok(())
    }

    /// Ends the trace if the access may trap for its address alone. Else takes the tag off.
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn check_transfer(&mut self, host: &mut impl Host) -> Step {
        if self.is_unpredictable() {
            return self.stop(StopReason::UnknownInstruction);
        }
        let transfer = &mut self.transfer;
        if !transfer.address.is_known() {
            let reason = match transfer.loads && matches!(self.op, Op::Transfer(_)) {
                true => StopReason::UnknownLoad,
                false => StopReason::UnknownStore,
            };
            return self.stop(reason);
        }
        let is_misaligned = transfer.address.bits & transfer.alignment != 0;
        if is_misaligned || transfer.is_through_sp && !self.general.sp().bits.is_multiple_of(16) {
            return self.stop(StopReason::Fault);
        }
        // No page whose tags are checked counts as readable, so the tag cannot matter.
        transfer.address.bits &= !TAG;
        if transfer.loads && !transfer.is_through_sp && transfer.layout != Layout::Predicated {
            self.core.time_load(host, transfer.address.bits)?;
        }
        let is_indexed = self.op == Op::Transfer(Addressing::Indexed);
        self.pace_transfer(self.transfer.loads, is_indexed);
        let transfer = &self.transfer;
        if host.lists_accesses() && !transfer.is_through_sp {
            let kind = match self.op {
                Op::Atomic(_) => AccessKind::Atomic,
                _ if transfer.loads => AccessKind::Load,
                _ => AccessKind::Store,
            };
            let size = match transfer.layout {
                Layout::Predicated => transfer.detail,
                _ => transfer.size.wrapping_mul(transfer.pieces),
            };
            self.list_access(transfer.address.bits, size, kind);
        }
        Ok(())
    }

    /// Whether the instruction writes one register twice, or one that it still needs. CPUs differ there.
    #[inline(always)]
    fn is_unpredictable(&self) -> bool {
        let (word, transfer) = (self.word, &self.transfer);
        let is_general = transfer.layout == Layout::General;
        let is_pair = match self.op {
            Op::Transfer(Addressing::Pair) => true,
            Op::Transfer(Addressing::Ordered) | Op::Atomic(AtomicOp::StoreExclusive) => {
                word.has(21)
            }
            _ => false,
        };
        let moves = |register| word.d() == register || is_pair && word.a() == register;
        if matches!(self.op, Op::Atomic(AtomicOp::StoreExclusive)) {
            return moves(word.m()) || word.m() == word.n();
        }
        is_pair && transfer.loads && word.d() == word.a()
            || transfer.updates_base && is_general && !transfer.is_through_sp && moves(word.n())
    }
}
