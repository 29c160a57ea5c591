//! The interpreter of A64, the instruction set of arm64.
//!
//! `decode` sorts an instruction into a form, which names its operation. Each operation in `execute`
//! takes its operands from the instruction's own bits.
//!
//! | Family | Computed | Skipped, with an unknown result |
//! |---|---|---|
//! | Integer | all of Armv8.0, and `crc32` | |
//! | Loads and stores | single registers and pairs, acquires and releases, vector structures, `dc zva` | |
//! | Atomics | LSE: `ldadd` and its kin, `swp`, `cas`, `casp` | the status of a store-exclusive, which may fail for no reason |
//! | System registers | the thread pointer, the flags, `dczid_el0` | the clock, `ctr_el0`, reads of FPCR and FPSR |
//! | Pointer authentication | authenticating and stripping, also in `retaa` and `blraa` | the bits of a signature |
//! | Scalar floating point | `+ - * /`, FMA, square roots, rounding, conversions, minima, compares | conversions of half precision; any result from a subnormal, an infinity or a NaN |
//! | NEON | logic, sums, products, compares, minima, shifts, counts, permutes, table lookups, reductions, AES | packed floating point, most saturating and rounding forms, products by element, dot products, SHA, `pmull` |
//! | SVE, up to 256 bits | `cntb`, `whilelo`, `ld1b` and `st1b`, as glibc's `memcpy` uses them | |
//!
//! Any other instruction ends the trace: the rest of SVE, SME, half-precision arithmetic, and the
//! instructions that set memory tags or copy memory, for example.
//!
//! A trace also ends at a first thread's thread-local variables until its first context switch, and at
//! all of them in a program whose files replace the thread pointer.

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
