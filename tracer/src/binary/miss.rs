//! Why an address has no file, symbol or code.

use std::fmt;

/// Why a lookup failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Miss {
    /// The sample is from a guest or the hypervisor, whose memory is not the host's.
    Foreign,
    /// No code is known to be mapped there.
    Unmapped,
    /// The mapped file cannot be found.
    NoFile,
    /// The file that was found is from another build.
    WrongBuild,
    /// The file is not ELF, is damaged, or is past a size limit.
    BadFile,
    /// The kernel hides its addresses from this user.
    Restricted,
    /// The place is in none of the file's segments.
    OutsideSegments,
    /// No symbol covers the place.
    NoSymbol,
    /// The file has no DWARF.
    NoDebugInfo,
    /// Only names are known of this code, as with a JIT or a kernel without its `vmlinux`.
    NoCode,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Foreign => "the address is a guest's or the hypervisor's",
            Self::Unmapped => "no code is mapped at the address",
            Self::NoFile => "the file cannot be found",
            Self::WrongBuild => "the file has another build ID, or may not be the one that ran",
            Self::BadFile => "the file is not readable ELF",
            Self::Restricted => "the kernel hides its addresses",
            Self::OutsideSegments => "the address is in none of the file's segments",
            Self::NoSymbol => "no symbol covers the address",
            Self::NoDebugInfo => "the file has no debug information",
            Self::NoCode => "no file holds the code",
        })
    }
}

impl std::error::Error for Miss {}
