//! Turns a profile into a faster program, or into the file from which a compiler makes one.
//!
//! A [`Job`] checks the tools and the binary, says how to sample, and then makes the [`Product`].
//! [`compare()`] measures what that has gained.
//!
//! The *original* is the build to make faster. The *recorded build* is the one that the samples are
//! of: the original itself, an optimized build of it, or an earlier release.

mod bolt;
mod cargo;
mod compare;
mod flags;
mod folder;
mod job;
mod llvm;
mod matching;
mod recorded;
mod sampling;
mod suitability;
mod tool;

use std::ffi::OsStr;
use std::process::Command;

pub(crate) use cargo::{Cargo, Project};
pub(crate) use compare::compare;
pub(crate) use flags::{BuildFlags, Mangling, rustc_flags};
pub(crate) use job::{Job, Product, Profiles};
pub(crate) use sampling::Sampling;
pub(crate) use suitability::Build;
pub(crate) use tool::{Tool, find_on_path};

use crate::binary::Compiler;

/// With fewer samples in the binary, code that takes 0.3% of the time may well have none.
const ENOUGH_SAMPLES: u64 = 1000;

/// What makes the faster program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Optimizer {
    /// LLVM's BOLT, which rewrites the linked binary.
    Bolt,
    /// A compiler, in a second build.
    Compiler(Compiler),
}

/// On whose behalf tools run. A caller that is root can thereby keep them from being root too.
pub(crate) trait User {
    /// A command that runs `program` as this user.
    fn command(&self, program: &OsStr) -> Command;

    /// Lets this user read and write a file that was just made.
    fn share(&self, file: &std::fs::File) -> std::io::Result<()>;
}
