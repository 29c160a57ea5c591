//! Instruction sets: decoding, and the kinds of branches.

mod arm64;
mod x86;

pub use arm64::arm64_branch;
pub use x86::x86_kind;
