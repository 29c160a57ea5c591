//! Keeps translated blocks from one trace to the next, as translating takes longer than running. A
//! block counts only while the thread's code is the same, so nothing is ever invalidated.
//!
//! Between two samples the CPU's caches go cold. So blocks are small, and lie in the order in which
//! they first ran.

use bytemuck::Zeroable;

use super::micro_op::{Kind, MicroOp, Position};
use crate::lookahead::core::code::{WINDOW_BYTES, WINDOW_WORDS, readable_from};
use crate::lookahead::core::value::{is_nonzero, opaque};
use crate::lookahead::x86::decode::Instruction;
use crate::lookahead::x86::host::{Host, Routine};
use crate::lookahead::x86::machine::{Machine, Step};
use crate::lookahead::x86::registers::Register;

const BLOCKS: u64 = 2048;
/// The most micro-operations in a block.
pub const BLOCK_LENGTH: u64 = 16;
const MICRO_OPS: u64 = BLOCKS * BLOCK_LENGTH;
/// The first block is never made. Its first micro-operation serves as [`Kind::Enter`].
pub const ENTRANCE: u64 = 0;
const BUCKETS: usize = 8192;
const INSTRUCTIONS: u64 = 1024;

/// Where a block comes from. A block runs up to the first instruction that always branches.
#[derive(Zeroable)]
#[repr(C)]
pub struct Head {
    /// The complement of its address, so that a zeroed head is at none that code can have.
    key: u64,
    /// The stamp of the code when the block was last checked.
    stamp: u64,
    /// The window of code that it was translated from.
    window: [u64; WINDOW_WORDS],
}

impl Head {
    /// The address of the instruction at `position`.
    #[inline(always)]
    pub fn address_of(&self, position: Position) -> u64 {
        (!self.key & !7).wrapping_add(position.offset())
    }

    /// Whether its window has all of the `length` bytes at `offset`.
    #[inline(always)]
    pub fn holds(&self, offset: u64, length: u8) -> bool {
        offset + u64::from(length) <= readable_from(!self.key & !7)
    }

    /// Whether it was translated from this window.
    #[inline(always)]
    fn shows(&self, window: &[u64]) -> bool {
        let words = self.window.iter().zip(window);
        words.fold(0, |all, (old, new)| opaque(all | old ^ new)) == 0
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
    /// The direct branch that waits for a link to the next block, or [`ENTRANCE`].
    unlinked: u64,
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

    /// The first micro-operation of the block that was last made for `address`. If that is gone, it
    /// is of another block.
    #[inline(always)]
    fn look_up(&self, address: u64) -> u64 {
        let number = u64::from(self.buckets[bucket(address)] ^ tag(address));
        // With the wrong tag this gives the entrance, which is in the CPU's cache.
        number * (1 - is_nonzero(number / BLOCKS)) * BLOCK_LENGTH
    }

    /// Links the branch that was just taken to the block that starts with the micro-operation `first`.
    #[inline(always)]
    fn link_to(&mut self, first: u64) {
        self.micro_op_mut(self.unlinked)
            .set_link(first / BLOCK_LENGTH);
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
        self.head_mut(first).key = !address;
        *self.micro_op_mut(first) = MicroOp::bare(Kind::Untranslated, Position::first(address % 8));
    }
}

impl Machine {
    /// Goes on at [`Register::IP`] after the micro-operation `index`. If that takes
    /// [`Self::find_block`], it leaves the trace without a current block.
    #[inline(always)]
    pub(super) fn follow(&mut self, host: &mut impl Host, index: u64, is_direct: bool) -> Step {
        let ip = self.registers[Register::IP].bits;
        self.core.spend_on_micro_ops(index % BLOCK_LENGTH);
        self.core.begin_instruction(ip)?;
        let cache = &mut self.blocks;
        let mut first = cache.micro_op(index).link() * BLOCK_LENGTH * u64::from(is_direct);
        cache.prefetch(first);
        cache.unlinked = index * u64::from(is_direct);
        if cache.head(first).key != !ip {
            first = cache.look_up(ip);
            cache.prefetch(first);
            cache.link_to(first);
        }
        (self.core.code.next, self.core.code.end) = (first, 0);
        let head = self.blocks.head_mut(first);
        if head.key != !ip {
            return Ok(());
        }
        if head.stamp != self.core.code.stamp && readable_from(ip & !7) == WINDOW_BYTES {
            self.core.read_whole_window(host)?;
            if head.shows(&self.core.code.window) {
                head.stamp = self.core.code.stamp;
            }
        }
        if head.stamp == self.core.code.stamp {
            self.core.code.end = MICRO_OPS;
        }
        Ok(())
    }

    /// Makes `code.next` the start of the block at the core's `ip`. That is a new block, unless the
    /// cache has one that matches the thread's code.
    #[inline(always)]
    pub(super) fn find_block(&mut self, host: &mut impl Host) -> Step {
        self.core.read_window(host)?;
        if self.core.code.readable != WINDOW_BYTES {
            host.call(Routine::Decode, self, self.core.ip % 8, 0)?;
            if self.core.ip % 8 + u64::from(self.instruction.length) > self.core.code.readable {
                self.core.extend_window(host)?;
            }
        }
        let (ip, code, cache) = (self.core.ip, &mut self.core.code, &mut self.blocks);
        (code.next, code.end) = (cache.look_up(ip), MICRO_OPS);
        let head = cache.head(code.next);
        if head.key != !ip || !head.shows(&code.window) {
            self.core.work.cache_misses += 1;
            cache.newest = ((cache.newest + 1) % BLOCKS).max(1);
            code.next = cache.newest * BLOCK_LENGTH;
            // The new block may take the place of the branch's own, so the link is written first.
            cache.link_to(code.next);
            cache.buckets[bucket(ip)] = cache.newest as u16 | tag(ip);
            cache.start_over(code.next, ip);
            for (old, new) in cache
                .head_mut(code.next)
                .window
                .iter_mut()
                .zip(&code.window)
            {
                *old = *new;
            }
        }
        cache.head_mut(code.next).stamp = code.stamp;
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
            let offset = op.position.offset();
            for (read, kept) in self
                .core
                .code
                .window
                .iter_mut()
                .zip(&cache.head(index).window)
            {
                *read = *kept;
            }
            host.call(Routine::Decode, self, offset, 0)?;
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
    pub(super) fn decode_in_block(&mut self, offset: u64) {
        let window = &self.blocks.head(self.core.code.next).window;
        self.instruction.decode(words_at(window, offset), offset);
    }

    /// Decodes the instruction at `offset` in the core's window.
    #[inline(always)]
    pub(in crate::lookahead::x86) fn decode(&mut self, offset: u64) -> Step {
        let window = &self.core.code.window[..WINDOW_WORDS];
        self.instruction.decode(words_at(window, offset), offset);
        Ok(())
    }
}

/// The three words from the one that holds the byte at `offset`. Those past the window are zero.
#[inline(always)]
fn words_at(window: &[u64], offset: u64) -> [u64; 3] {
    [0, 1, 2].map(|index| {
        *window
            .get(opaque(offset / 8 % 8 + index) as usize)
            .unwrap_or(&0)
    })
}
