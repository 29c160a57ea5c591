//! What differs between x86-64 and arm64, in a guest or a package.

/// The architecture of a guest or a package.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64")]
    X86_64,
    #[value(alias = "aarch64")]
    Arm64,
}

impl Arch {
    /// Debian's name for it.
    pub const fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Its name in Rust's targets and in QEMU's programs.
    pub const fn cpu_name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// The packages with which another architecture compiles C and links for it.
    pub const fn cross_compiler(self) -> [&'static str; 2] {
        match self {
            Self::X86_64 => ["gcc-x86-64-linux-gnu", "libc6-dev-amd64-cross"],
            Self::Arm64 => ["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"],
        }
    }

    /// Rust's target.
    pub fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.cpu_name())
    }

    /// What the names of its folders in the cache end with.
    pub const fn cache_suffix(self) -> &'static str {
        match self {
            Self::X86_64 => "",
            Self::Arm64 => "-arm64",
        }
    }

    /// QEMU's package, and its program.
    pub const fn qemu(self) -> (&'static str, &'static str) {
        match self {
            Self::X86_64 => ("qemu-system-x86", "qemu-system-x86_64"),
            Self::Arm64 => ("qemu-system-arm", "qemu-system-aarch64"),
        }
    }

    /// QEMU's options for the board. An arm64 guest's clock counts instructions, at 8 ns each. So its
    /// samples land on any instruction, and their number does not depend on this machine's load.
    pub const fn board(self) -> &'static str {
        match self {
            Self::X86_64 => "-machine pc -smp 2",
            Self::Arm64 => "-machine virt -smp 1 -icount shift=3",
        }
    }

    /// Neoverse N1 is the core of Graviton 2 and Ampere Altra.
    pub const fn default_cpu(self) -> &'static str {
        match self {
            Self::X86_64 => "max",
            Self::Arm64 => "neoverse-n1",
        }
    }

    pub const fn kernel_parameters(self) -> &'static str {
        match self {
            Self::X86_64 => "console=ttyS0 no_timer_check tsc=reliable",
            Self::Arm64 => "console=ttyAMA0",
        }
    }
}
