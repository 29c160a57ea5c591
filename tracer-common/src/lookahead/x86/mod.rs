//! The interpreter of x86-64.

pub mod blocks;
mod data;
mod decode;
mod execute;
mod flags;
mod float_traps;
pub mod host;
mod kernel;
pub mod machine;
mod pace;
mod registers;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
pub mod xsave;
