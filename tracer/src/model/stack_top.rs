//! The top of a user stack, which completes a walk of frame pointers.

use super::Registers;

/// A task's user registers and the bytes at its stack pointer. A capture with `-g` takes them, to
/// find the callers that frame pointers skip. They are not recorded.
#[derive(Clone, Debug)]
pub struct StackTop {
    /// The general registers.
    pub registers: Registers,
    /// The stack, from its pointer up.
    pub bytes: Vec<u8>,
}

impl StackTop {
    /// How many bytes are copied.
    pub(crate) const LEN: u32 = 512;
}
