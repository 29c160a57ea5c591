//! Keeps decoded blocks of instructions from one trace to the next, as decoding takes longer than
//! running. A block counts only while the thread's code is the same, so nothing is ever invalidated.
//!
//! Between two samples the CPU's caches go cold, so each block lies in one piece.

use bytemuck::Zeroable;

use super::op::Op;
use super::{Bytes, Instruction};
use crate::lookahead::core::code::WINDOW_WORDS;
use crate::lookahead::core::value::{funnel, opaque};
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};

const BLOCKS: u64 = 1024;
const BLOCK_LENGTH: u64 = 8;

/// The instructions from one address on. Only the last of them always branches.
#[derive(Zeroable)]
#[repr(C)]
struct Block {
    address: u64,
    /// The stamp of the code when the block was last checked, times [`Block::STAMP`], plus its
    /// number of instructions.
    state: u64,
    /// The window of code that it was decoded from.
    window: [u64; WINDOW_WORDS],
    instructions: [Instruction; BLOCK_LENGTH as usize],
}

impl Block {
    const STAMP: u64 = 16;
}

#[derive(Zeroable)]
#[repr(C)]
pub struct Cache([Block; BLOCKS as usize]);

#[inline(always)]
fn slot(address: u64) -> u64 {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % BLOCKS
}

impl Cache {
    #[inline(always)]
    fn block(&mut self, address: u64) -> &mut Block {
        &mut self.0[slot(address) as usize]
    }
}

impl Machine {
    /// Puts the instruction at the core's `ip` into `self.instruction`.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn fetch(&mut self, host: &mut impl Host) -> Step {
        if self.core.code.next >= self.core.code.end {
            let (ip, stamp) = (self.core.ip, self.core.code.stamp);
            let block = self.decoded.block(ip);
            if block.address != ip || block.state / Block::STAMP != stamp {
                host.call(Routine::CheckBlock, self, 0, 0)?;
            }
            self.core.code.next = slot(self.core.ip) * BLOCK_LENGTH;
            self.core.code.end =
                self.core.code.next + self.decoded.block(self.core.ip).state % Block::STAMP;
        }
        let index = self.core.code.next;
        self.core.code.next += 1;
        let block = &self.decoded.0[(index / BLOCK_LENGTH % BLOCKS) as usize];
        self.instruction = block.instructions[(index % BLOCK_LENGTH) as usize];
        Ok(())
    }

    /// Makes the block at the core's `ip` agree with the thread's code.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn check_block(&mut self, host: &mut impl Host) -> Step {
        // eBPF has no prefetch. These reads let the block's cache misses overlap with the window's.
        for pair in self
            .decoded
            .block(self.core.ip)
            .instructions
            .chunks_exact(2)
        {
            opaque(pair[0].immediate);
        }
        self.core.read_window(host)?;
        let (ip, code) = (self.core.ip, &self.core.code);
        let block = self.decoded.block(ip);
        let words = block.window.iter().zip(&code.window);
        let difference = words.fold(block.address ^ ip, |all, (old, new)| {
            opaque(all | old ^ new)
        });
        // A window that was cut short by its page's end does not show all that may matter.
        let is_whole = code.readable == WINDOW_WORDS as u64 * 8;
        if difference == 0 && is_whole && block.state != 0 {
            block.state = code.stamp * Block::STAMP + block.state % Block::STAMP;
            return Ok(());
        }
        host.call(Routine::DecodeBlock, self, 0, 0)
    }

    #[inline(always)]
    pub(in crate::lookahead::x86) fn decode_block(&mut self, host: &mut impl Host) -> Step {
        let block = self.decoded.block(self.core.ip);
        (block.address, block.state) = (self.core.ip, 0);
        for (old, new) in block.window.iter_mut().zip(&self.core.code.window) {
            *old = *new;
        }
        self.decoded_to = self.core.ip % 8;
        host.call(Routine::Decode, self, 0, 0)?;
        if self.decoded_to > self.core.code.readable {
            self.core.extend_window(host)?;
            self.decoded_to = self.core.ip % 8;
            host.call(Routine::Decode, self, 0, 0)?;
        }
        let mut count = 1;
        while count < BLOCK_LENGTH && self.may_fall_through() {
            host.call(Routine::Decode, self, count, 0)?;
            if self.decoded_to > self.core.code.readable {
                break;
            }
            count += 1;
        }
        self.decoded.block(self.core.ip).state = self.core.code.stamp * Block::STAMP + count;
        Ok(())
    }

    #[inline(always)]
    fn may_fall_through(&self) -> bool {
        !matches!(
            self.instruction.op,
            Op::Unknown | Op::Jump | Op::JumpIndirect | Op::Call | Op::CallIndirect | Op::Return
        )
    }

    /// Decodes the window's next instruction, which is number `index` of its block.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn decode_next(&mut self, index: u64) -> Step {
        let (window, offset) = (&self.core.code.window, self.decoded_to);
        let word = opaque(offset / 8) as usize % 8;
        self.instruction.decode(Bytes {
            low: funnel(window[word], window[word + 1], offset),
            high: funnel(window[word + 1], window[word + 2], offset),
            taken: 0,
        });
        self.decoded_to += u64::from(self.instruction.length);
        let block = self.decoded.block(self.core.ip);
        block.instructions[(opaque(index) % BLOCK_LENGTH) as usize] = self.instruction;
        Ok(())
    }
}
