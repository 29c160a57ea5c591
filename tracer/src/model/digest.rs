//! Tells apart files that have the same build ID, or none.

use std::fmt;

/// A hash of what an ELF file loads. `strip` does not change it.
///
/// A build ID does not identify a file: BOLT gives all its results for one input the same ID, and
/// a linker flag sets any.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeDigest {
    /// Of the code, its place in the file, and the initial data.
    pub(crate) contents: u64,
    /// Of the addresses and sizes of the code alone, which a debug file has too.
    pub(crate) shape: u32,
}

impl CodeDigest {
    /// Stands for a file that was overwritten before it could be read. It matches no file.
    pub(crate) const LOST: Self = Self {
        contents: 0,
        shape: 0,
    };

    /// Reads what [`Display`](fmt::Display) writes.
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let (contents, shape) = hex.split_at_checked(16).filter(|it| it.1.len() == 8)?;
        Some(Self {
            contents: u64::from_str_radix(contents, 16).ok()?,
            shape: u32::from_str_radix(shape, 16).ok()?,
        })
    }
}

impl fmt::Display for CodeDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:08x}", self.contents, self.shape)
    }
}
