//! Keeps translated blocks from one trace to the next, as translating takes longer than running. A
//! block counts only while the thread's code is the same, so nothing is ever invalidated.
//!
//! Between two samples the CPU's caches go cold. So blocks are small, and lie in the order in which
//! they first ran.

use bytemuck::Zeroable;

use super::micro_op::{Kind, MicroOp, Position};
use crate::lookahead::core::code::{WINDOW_BYTES, WINDOW_WORDS, readable_from};
use crate::lookahead::core::trace::Core;
use crate::lookahead::core::value::opaque;
use crate::lookahead::x86::decode::Instruction;
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

const BLOCKS: u64 = 2048;
/// The most micro-operations in a block.
pub const BLOCK_LENGTH: u64 = 16;
const MICRO_OPS: u64 = BLOCKS * BLOCK_LENGTH;
const BUCKETS: usize = 8192;
const INSTRUCTIONS: u64 = 1024;

/// Where a block comes from. A block runs up to the first instruction that always branches.
#[derive(Zeroable)]
#[repr(C)]
pub struct Head {
    address: u64,
    /// The stamp of the code when the block was last checked.
    stamp: u64,
    /// The window of code that it was translated from.
    window: [u64; WINDOW_WORDS],
}

impl Head {
    /// The address of the instruction at `position`.
    #[inline(always)]
    pub fn address_of(&self, position: Position) -> u64 {
        (self.address & !7).wrapping_add(position.offset())
    }

    /// Whether its window has all of the `length` bytes at `offset`.
    #[inline(always)]
    pub fn holds(&self, offset: u64, length: u8) -> bool {
        offset + u64::from(length) <= readable_from(self.address & !7)
    }

    /// Whether it is the block at the core's `ip`, and has been checked.
    #[inline(always)]
    fn is_ready(&self, core: &Core) -> bool {
        opaque(self.address ^ core.ip) | self.stamp ^ core.code.stamp == 0
    }
}

/// A micro-operation is named by its index. Each block has [`BLOCK_LENGTH`] of those in a row.
#[derive(Zeroable)]
#[repr(C)]
pub struct Cache {
    /// The number of the block that was made last. The oldest ones are overwritten.
    newest: u64,
    /// How many instructions have ever been kept.
    kept: u64,
    /// The index of the next micro-operation to write, while a block is being translated.
    pub(super) free: u64,
    /// For each hash of an address, the number of the last block that was made for it, plus its [`tag`].
    buckets: [u16; BUCKETS],
    /// The latest decoded instructions that have no micro-operations of their own.
    instructions: [Instruction; INSTRUCTIONS as usize],
    /// These two come last, so that their blocks start at cache lines if the machine ends at one.
    heads: [Head; BLOCKS as usize],
    micro_ops: [MicroOp; MICRO_OPS as usize],
}

#[inline(always)]
fn bucket(address: u64) -> usize {
    (address ^ address >> BUCKETS.ilog2()) as usize % BUCKETS
}

/// More bits of an address, placed above a block's number. They save a look at most wrong blocks.
#[inline(always)]
fn tag(address: u64) -> u16 {
    (address >> BUCKETS.ilog2() << BLOCKS.ilog2()) as u16
}

impl Cache {
    #[inline(always)]
    pub(super) fn micro_op(&self, index: u64) -> &MicroOp {
        &self.micro_ops[(index % MICRO_OPS) as usize]
    }

    #[inline(always)]
    pub(super) fn micro_op_mut(&mut self, index: u64) -> &mut MicroOp {
        &mut self.micro_ops[(index % MICRO_OPS) as usize]
    }

    /// The head of the block that has the micro-operation `index`.
    #[inline(always)]
    pub(super) fn head(&self, index: u64) -> &Head {
        &self.heads[(index / BLOCK_LENGTH % BLOCKS) as usize]
    }

    #[inline(always)]
    fn head_mut(&mut self, index: u64) -> &mut Head {
        &mut self.heads[(index / BLOCK_LENGTH % BLOCKS) as usize]
    }

    /// The address of the instruction that the micro-operation `index` belongs to.
    #[inline(always)]
    pub(super) fn address_of(&self, index: u64) -> u64 {
        self.head(index).address_of(self.micro_op(index).position)
    }

    /// Lets the cache misses of a block overlap. eBPF has no prefetch, but an unused load is like one.
    #[inline(always)]
    fn prefetch(&self, first: u64) {
        let micro_ops = &self.micro_ops.as_chunks::<{ BLOCK_LENGTH as usize }>().0;
        let block = &micro_ops[(first / BLOCK_LENGTH % BLOCKS) as usize];
        opaque(block[0].constant);
        opaque(block[4].constant);
        opaque(block[8].constant);
    }

    /// Keeps an instruction, and returns its number.
    #[inline(always)]
    pub(super) fn keep(&mut self, instruction: &Instruction) -> u64 {
        self.kept += 1;
        self.instructions[(self.kept % INSTRUCTIONS) as usize] = *instruction;
        self.kept
    }

    /// Makes the block that starts with the micro-operation `first` an empty one at `address`.
    #[inline(always)]
    pub(super) fn start_over(&mut self, first: u64, address: u64) {
        self.free = first;
        self.head_mut(first).address = address;
        *self.micro_op_mut(first) = MicroOp::bare(Kind::Untranslated, Position::first(address % 8));
    }
}

impl Machine {
    /// Goes on at [`Register::IP`] after the micro-operation `index`, and returns the index of the next.
    #[inline(always)]
    pub(super) fn follow_link(&mut self, host: &mut impl Host, index: u64) -> Step<u64> {
        self.core.spend_on_micro_ops(index % BLOCK_LENGTH);
        self.core
            .begin_instruction(self.registers[Register::IP].bits)?;
        let mut first = self.blocks.micro_op(index).link() * BLOCK_LENGTH;
        self.blocks.prefetch(first);
        if !self.blocks.head(first).is_ready(&self.core) {
            host.call(Routine::FindBlock, self, first, 0)?;
            first = self.core.code.next;
            // If the new block has taken the old one's place, this writes where nothing reads.
            self.blocks
                .micro_op_mut(index)
                .set_link(first / BLOCK_LENGTH);
        }
        Ok(first)
    }

    /// Makes `code.next` the start of the block at the core's `ip`, and checks that against the
    /// thread's code. `guess` is where that block may start.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn find_block(
        &mut self,
        host: &mut impl Host,
        guess: u64,
    ) -> Step {
        let (ip, cache) = (self.core.ip, &self.blocks);
        (self.core.code.next, self.core.code.end) = (guess, MICRO_OPS);
        if cache.head(guess).address != ip {
            let number = u64::from(cache.buckets[bucket(ip)] ^ tag(ip));
            // With the wrong tag, this looks at the block that is about to be overwritten.
            let first = BLOCK_LENGTH
                * if number < BLOCKS {
                    number
                } else {
                    cache.newest + 1
                };
            self.core.code.next = first;
            cache.prefetch(first);
            if cache.head(first).is_ready(&self.core) {
                return Ok(());
            }
        }
        self.core.read_window(host)?;
        if self.core.code.readable != WINDOW_BYTES {
            host.call(Routine::DecodeInWindow, self, 0, 0)?;
            if self.core.ip % 8 + u64::from(self.instruction.length) > self.core.code.readable {
                self.core.extend_window(host)?;
            }
        }
        let (ip, code, cache) = (self.core.ip, &mut self.core.code, &mut self.blocks);
        let head = cache.head_mut(code.next);
        let words = head.window.iter().zip(&code.window);
        let difference = words.fold(head.address ^ ip, |all, (old, new)| opaque(all | old ^ new));
        if difference == 0 {
            head.stamp = code.stamp;
            return Ok(());
        }
        cache.newest = (cache.newest + 1) % BLOCKS;
        code.next = cache.newest * BLOCK_LENGTH;
        cache.buckets[bucket(ip)] = cache.newest as u16 | tag(ip);
        cache.start_over(code.next, ip);
        let head = cache.head_mut(code.next);
        head.stamp = code.stamp;
        for (old, new) in head.window.iter_mut().zip(&code.window) {
            *old = *new;
        }
        Ok(())
    }

    /// Puts the instruction of the next micro-operation into `self.instruction`, and moves past it.
    #[inline(always)]
    pub(super) fn fetch(&mut self, host: &mut impl Host) -> Step {
        let (cache, index) = (&self.blocks, self.core.code.next);
        let op = cache.micro_op(index);
        if op.kind == Kind::Interpret && cache.kept.wrapping_sub(op.constant) < INSTRUCTIONS {
            self.instruction = cache.instructions[(op.constant % INSTRUCTIONS) as usize];
        } else {
            host.call(Routine::Decode, self, op.position.offset(), 0)?;
        }
        match self.blocks.micro_op(index).kind {
            Kind::Interpret => self.core.code.next += 1,
            // More parts of this instruction may follow.
            _ => self.core.code.end = 0,
        }
        Ok(())
    }

    /// Decodes the instruction at `offset` in the current block's window.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn decode_in_block(&mut self, offset: u64) -> Step {
        let window = &self.blocks.head(self.core.code.next).window;
        let word = |index| {
            *window
                .get(opaque(offset / 8 + index) as usize)
                .unwrap_or(&0)
        };
        self.instruction.decode([word(0), word(1), word(2)], offset);
        Ok(())
    }

    /// Decodes the instruction at the core's `ip`, from the window that was just read.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn decode_in_window(&mut self) -> Step {
        let window = &self.core.code.window;
        self.instruction
            .decode([window[0], window[1], window[2]], self.core.ip);
        Ok(())
    }
}
