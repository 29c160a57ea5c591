//! Moves one piece of a load or store between memory and its register.

use super::transfer::Layout;
use crate::lookahead::arm64::host::Host;
use crate::lookahead::arm64::machine::{Machine, Step};
use crate::lookahead::arm64::registers::{Register, Vectors};
use crate::lookahead::core::value::{Value, low_bytes};

impl Machine {
    #[inline(always)]
    pub(in crate::lookahead::arm64) fn load_piece(
        &mut self,
        host: &mut impl Host,
        index: u64,
    ) -> Step {
        let value =
            self.core
                .load_quickly(host, self.piece_address(index).bits, self.piece_size(index))?;
        let (size, layout) = (self.piece_size(index), self.transfer.layout);
        if layout == Layout::General {
            let register = self.first_or_second(index);
            match self.transfer.signed_size {
                0 => self.general.set(register, size, value),
                signed_size => self
                    .general
                    .set(register, signed_size, value.sign_extend(size)),
            }
            return Ok(());
        }
        let (register, offset) = self.vector_part(index);
        if layout == Layout::AllLanes {
            let each = u64::MAX.checked_div(low_bytes(size)).unwrap_or(1);
            let all = value
                .truncate(size)
                .rearrange(|bits| bits.wrapping_mul(each));
            self.vectors
                .set_sized(register, self.word.vector_size(), all, all);
        } else if offset == 0 && layout != Layout::OneLane {
            self.vectors.set_scalar(register, size, value);
        } else {
            self.vectors
                .set_element(register.start().wrapping_add(offset), size, value);
        }
        Ok(())
    }

    #[inline(always)]
    pub(in crate::lookahead::arm64) fn store_piece(
        &mut self,
        host: &mut impl Host,
        index: u64,
    ) -> Step {
        let size = self.piece_size(index);
        let value = match self.transfer.layout {
            Layout::General => self.general.get(self.first_or_second(index)).truncate(size),
            Layout::Zeros => Value::ZERO,
            _ => {
                let (register, offset) = self.vector_part(index);
                self.vectors
                    .element(register.start().wrapping_add(offset), size)
            }
        };
        self.core
            .store_quickly(host, self.piece_address(index).bits, size, value)
    }

    #[inline(always)]
    fn piece_size(&self, index: u64) -> u64 {
        let transfer = &self.transfer;
        match transfer.layout {
            Layout::Predicated => transfer.detail.wrapping_sub(index.wrapping_mul(8)).min(8),
            _ => transfer.size,
        }
    }

    /// The address is known, once it has been checked.
    #[inline(always)]
    pub(super) fn piece_address(&self, index: u64) -> Value {
        let offset = index.wrapping_mul(self.transfer.size);
        Value::known(self.transfer.address.bits.wrapping_add(offset))
    }

    #[inline(always)]
    pub(super) fn first_or_second(&self, index: u64) -> Register {
        if index == 0 {
            self.word.d()
        } else {
            self.word.a()
        }
    }

    /// The vector register that a piece belongs to, and the piece's offset in it.
    #[inline(always)]
    fn vector_part(&self, index: u64) -> (Register, u64) {
        let (first, transfer) = (self.word.d(), &self.transfer);
        match transfer.layout {
            Layout::Quads => (self.first_or_second(index / 2), index % 2 * 8),
            Layout::Consecutive => {
                let is_wide = self.word.field(30, 1);
                (first.plus(index >> is_wide), (index & is_wide) * 8)
            }
            Layout::Interleaved => {
                let registers = transfer.detail.max(1);
                let offset = (index / registers).wrapping_mul(transfer.size);
                (first.plus(index % registers), offset)
            }
            Layout::Predicated if index >= 2 => (Vectors::extension(first), index % 2 * 8),
            Layout::Predicated => (first, index * 8),
            Layout::OneLane => (first, transfer.detail),
            Layout::AllLanes => (first.plus(index), 0),
            _ => (self.first_or_second(index), 0),
        }
    }
}
