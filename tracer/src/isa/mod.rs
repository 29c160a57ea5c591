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
pub(crate) use branch::{Control, NearbyBranch, SOURCE_BYTES};
pub(crate) use disassemble::{Decoded, disassemble};
pub(crate) use flow_graph::{FlowGraph, Node};
pub(crate) use x86::LONGEST_INSTRUCTION;
pub(crate) use x86::x86_kind;
