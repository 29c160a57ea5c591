//! The instruction sets that tracer tells apart.

/// The architecture of the machine that took the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 32-bit x86.
    X86,
    /// arm64.
    Arm64,
    /// Any other, or not stated.
    Unknown,
}

impl Arch {
    /// The architecture that this program was built for.
    pub(crate) const HOST: Self = if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else if cfg!(target_arch = "aarch64") {
        Self::Arm64
    } else {
        Self::Unknown
    };
}
