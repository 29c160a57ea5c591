//! The interpreter of x86-64.
//!
//! Each bit of each register, flag and stored byte is known or unknown. The vector and x87 registers
//! start out unknown, and so are the clock, random numbers, undefined flags and the rounding mode.
//!
//! | Family | Computed | Skipped, with an unknown result |
//! |---|---|---|
//! | Integer | moves, arithmetic, shifts, multiplication, division, bit tests and counts, BMI, ADX, `crc32`, thread-local addresses | `rcl`, `rcr` |
//! | Atomics | `lock`ed arithmetic, `xchg`, `xadd`, `cmpxchg` and `cmpxchg16b` on memory | |
//! | Strings | `movs`, `stos`, `lods`, `cmps`, `scas`, with `rep` | a copy or fill of over 128 rounds |
//! | Packed integers | moves, logic, sums, products, compares, minima, shifts, packs, shuffles, blends, broadcasts, sign masks, `ptest` | dot products, GFNI |
//! | Floating point, scalar and packed | `+ - * /`, FMA, square roots, rounding, conversions, minima, compares | reciprocal estimates, half precision, x87; any result from a subnormal, an infinity or a NaN |
//! | Hashes and text | AES rounds, carry-less products, `pcmpistri` and its kin | SHA, AES key schedules |
//! | AVX-512 | most of the above with masks and broadcasts, compares into masks, mask registers | embedded rounding, packed conversions, and some shuffles |
//!
//! Wide arithmetic seldom decides a branch, so a first trace spends only an eighth of its budget on it. A
//! retrace computes the rest if a branch depends on it.
//!
//! Any other instruction ends the trace: gathers, `xsave`, `cpuid`, AMX and APX, for example.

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
