//! What the kernel and user-space halves of tracer must agree on. No I/O and no allocation, so the
//! same code runs in eBPF and in ordinary unit tests.

#![cfg_attr(not(test), no_std)]
#![cfg_attr(target_arch = "bpf", feature(asm_experimental_arch))]

// For the test code that fuzz targets share.
#[cfg(test)]
extern crate self as tracer_common;

pub mod branch;
pub mod filter;
pub mod lookahead;
pub mod pack;
pub mod record;
pub mod settings;
pub mod tally;
pub mod tasks;
pub mod unwanted;
