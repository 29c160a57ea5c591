//! The interpreter of A64, the instruction set of arm64.
//!
//! `decode` sorts an instruction into a form, which names its operation. Each operation in `execute`
//! takes its operands from the instruction's own bits.

mod data;
mod decode;
mod execute;
mod fetch;
mod flags;
mod host;
mod machine;
mod pace;
mod registers;
#[cfg(test)]
mod tests;
mod thread_pointer;
mod word;

pub use host::{Host, Routine};
pub use machine::{Cpu, Machine, Thread};
