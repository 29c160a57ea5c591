//! The arm64 build on Debian's arm64 kernels, and this machine's build on what that records.
//!
//! `cargo xtask test arm64` runs these. Emulation is slow, so each guest boots once and makes a few
//! captures, which all tests share.

mod guest;
mod lookahead;
mod recordings;
#[path = "../support/stack_shapes.rs"]
mod stack_shapes;
#[path = "../support/mod.rs"]
mod support;
