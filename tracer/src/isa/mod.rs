//! Instruction sets: decoding, branch kinds, and the flow graph of a function.
//!
//! [`x86_kind`] and [`arm64_branch`] are the only places that decide what kind of branch an
//! instruction is. Branch records, listings and data types all take their answers from these two.

pub(crate) mod arm64;
mod branch;
mod disassemble;
mod flow_graph;
pub(crate) mod x86;

pub(crate) use arm64::arm64_branch;
pub(crate) use branch::{Control, NearbyBranch};
pub(crate) use disassemble::{Decoded, disassemble};
pub(crate) use flow_graph::{FlowGraph, Node};
pub(crate) use x86::LONGEST_INSTRUCTION;
pub(crate) use x86::x86_kind;

use crate::model::Arch;
use branch::Undecodable;

/// How many bytes of code [`NearbyBranch::find`] can need.
pub(crate) const SOURCE_BYTES: u64 = x86::FUSION_REACH + x86::LONGEST_INSTRUCTION;

impl NearbyBranch {
    /// Decodes the code at a source. `None` means that there is no branch within reach.
    pub(crate) fn find(arch: Arch, code: &[u8]) -> Result<Option<Self>, Undecodable> {
        match arch {
            Arch::X86_64 => x86::nearby_branch(64, code),
            Arch::X86 => x86::nearby_branch(32, code),
            Arch::Arm64 => arm64::nearby_branch(code),
            Arch::Unknown => Err(Undecodable),
        }
    }
}
