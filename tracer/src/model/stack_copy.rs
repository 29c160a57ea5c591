//! What a live capture copies of a user stack, to work out the call stack from.

use tracer_common::record::GoStacks;

use super::Registers;

/// A task's user registers and the parts of its stacks that are in use. It is never recorded.
#[derive(Clone, Debug, Default)]
pub struct StackCopy {
    /// The general registers.
    pub(crate) registers: Registers,
    /// Bytes of the stacks, each run with its address.
    pub(crate) pieces: Vec<(u64, Vec<u8>)>,
    /// The frame records that the frame pointer leads to, in order. In a 32-bit task, each takes
    /// only its first eight bytes.
    pub(crate) frame_records: Vec<[u8; 16]>,
    pub(crate) go: GoStacks,
}

impl StackCopy {
    /// Adds the bytes at `address`.
    pub(crate) fn add(&mut self, address: u64, bytes: &[u8]) {
        match self.pieces.last_mut() {
            Some((start, last)) if start.wrapping_add(last.len() as u64) == address => {
                last.extend(bytes)
            }
            _ => self.pieces.push((address, bytes.into())),
        }
    }
}
