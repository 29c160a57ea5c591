//! What a branch instruction does, in terms that every architecture shares.

use crate::model::{BranchKind, Vaddr};

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Control {
    /// To the next instruction.
    #[default]
    Next,
    /// To the next instruction. This one does nothing, and may be there only for alignment.
    Padding,
    /// To the target if a condition holds, and otherwise to the next instruction.
    Branch(Vaddr),
    Jump(Vaddr),
    IndirectJump,
    /// To a function or the kernel, and then to the next instruction. A direct call has a target.
    Call(Option<Vaddr>),
    /// Out of the function: a return or a trap.
    Stop,
}

impl Control {
    /// Where a branch of this kind leads. A direct branch has a `target`.
    pub(super) fn of_branch(kind: BranchKind, target: Option<Vaddr>) -> Self {
        match (kind, target) {
            (BranchKind::Cond, Some(target)) => Self::Branch(target),
            (BranchKind::Jump, Some(target)) => Self::Jump(target),
            (BranchKind::IndJump, _) => Self::IndirectJump,
            (BranchKind::Call | BranchKind::IndCall | BranchKind::Syscall, _) => Self::Call(target),
            _ => Self::Stop,
        }
    }

    /// Where a direct branch or call leads.
    pub(crate) fn target(self) -> Option<Vaddr> {
        match self {
            Self::Branch(target) | Self::Jump(target) | Self::Call(Some(target)) => Some(target),
            _ => None,
        }
    }
}

/// The first branch instruction at or just after a recorded branch's source. AMD CPUs fuse a
/// comparison with the branch after it, and may record the comparison's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct NearbyBranch {
    pub kind: BranchKind,
    /// How many bytes after the source it starts.
    pub shift: u8,
    pub length: u8,
    /// How many bytes from the source a direct branch leads.
    pub distance: Option<i32>,
}

/// The bytes are no instruction that tracer knows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Undecodable;
