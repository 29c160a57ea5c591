//! Turns a profile into a faster program, or into the file from which a compiler makes one.
//!
//! A [`Job`] checks the tools and the binary, says how to sample, and then makes the [`Product`].
//! [`compare()`] measures what that has gained.

mod compare;
mod flags;
mod job;
mod sampling;
mod suitability;
mod tool;

use std::ffi::OsStr;
use std::process::Command;

pub(crate) use compare::compare;
pub(crate) use flags::BuildFlags;
pub(crate) use job::{Job, Profiles};
pub(crate) use sampling::Sampling;
pub(crate) use suitability::is_from_bolt;
pub(crate) use tool::{Tool, find_on_path};

/// What makes the faster program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum Optimizer {
    /// LLVM's BOLT, which rewrites the linked binary.
    Bolt,
    /// clang, for C and C++.
    Clang,
    /// The Rust compiler.
    Rustc,
    /// GCC 12.
    Gcc,
    /// The Go compiler, from version 1.21.
    Go,
}

/// On whose behalf tools run. A caller that is root can thereby keep them from being root too.
pub(crate) trait User {
    /// A command that runs `program` as this user.
    fn command(&self, program: &OsStr) -> Command;

    /// Lets this user read and write a file that was just made.
    fn share(&self, file: &std::fs::File) -> std::io::Result<()>;
}
