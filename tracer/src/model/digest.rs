//! Tells apart files that have the same build ID, or none.

use std::fmt;
use std::hash::{Hash, Hasher};

/// A hash of what an ELF file loads. `strip` does not change it.
///
/// A build ID does not identify a file: BOLT gives all its results for one input the same ID, and
/// a linker flag sets any.
#[derive(Clone, Copy, Debug)]
pub struct CodeDigest {
    /// Of the code, its place in the file, and the initial data.
    pub(crate) contents: u64,
    /// Of the addresses and sizes of the code alone, which a debug file has too.
    pub(crate) shape: u32,
    /// Of the inode and time of change of the file that was read, or zero. That very file need not
    /// be read again. It is no part of the digest's value.
    pub(crate) read_from: u32,
}

impl CodeDigest {
    /// Stands for a file that was overwritten before it could be read. It matches no file.
    pub(crate) const LOST: Self = Self {
        contents: 0,
        shape: 0,
        read_from: 0,
    };

    /// Reads what [`Display`](fmt::Display) writes.
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        let (contents, shape) = hex.split_at_checked(16).filter(|it| it.1.len() == 8)?;
        Some(Self {
            contents: u64::from_str_radix(contents, 16).ok()?,
            shape: u32::from_str_radix(shape, 16).ok()?,
            read_from: 0,
        })
    }
}

impl PartialEq for CodeDigest {
    fn eq(&self, other: &Self) -> bool {
        (self.contents, self.shape) == (other.contents, other.shape)
    }
}

impl Eq for CodeDigest {}

impl Hash for CodeDigest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.contents.hash(state);
    }
}

impl fmt::Display for CodeDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}{:08x}", self.contents, self.shape)
    }
}
