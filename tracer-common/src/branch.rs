//! One taken branch, laid out as the kernel's `perf_branch_entry`.

use bytemuck::{Pod, Zeroable};

/// The deepest stack that a live sample can hold.
pub const MAX_DEPTH: usize = 128;

/// An address in a running process, or in the running kernel.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
pub struct RuntimeAddr(pub u64);

impl RuntimeAddr {
    /// Whether this lies in the kernel's half of a 64-bit address space.
    pub const fn in_kernel_half(self) -> bool {
        (self.0 as i64) < 0
    }
}

/// A transfer of control from one instruction to another.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Branch {
    /// The branch instruction.
    pub from: RuntimeAddr,
    /// Where it went.
    pub to: RuntimeAddr,
    /// What else is known of it.
    pub flags: BranchFlags,
}

impl Branch {
    /// Hardware pads a short stack with entries that have no addresses.
    pub const fn is_null(&self) -> bool {
        self.from.0 | self.to.0 == 0
    }
}

/// The bit fields of a branch entry. All zero means that nothing is known.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct BranchFlags(pub u64);

impl BranchFlags {
    /// The branch was mispredicted.
    pub const MISPREDICTED: u64 = 1;
    /// The branch was predicted.
    pub const PREDICTED: u64 = 1 << 1;
    /// The branch ran inside a memory transaction.
    pub const IN_TRANSACTION: u64 = 1 << 2;
    /// The branch aborted a memory transaction.
    pub const ABORT: u64 = 1 << 3;
    /// Where the 16-bit cycle count starts.
    pub const CYCLES_SHIFT: u32 = 4;
    /// Where the 4-bit type starts.
    pub const TYPE_SHIFT: u32 = 20;
    /// Where the 2-bit speculation outcome starts.
    pub const SPEC_SHIFT: u32 = 24;
    const NEW_TYPE_SHIFT: u32 = 26;
    /// The type that says "see `new_type`".
    const EXTENDED_TYPE: u64 = 15;

    /// Whether the predictor missed, if the hardware said.
    pub const fn mispredicted(self) -> Option<bool> {
        if self.0 & (Self::MISPREDICTED | Self::PREDICTED) == 0 {
            return None;
        }
        Some(self.0 & Self::MISPREDICTED != 0)
    }

    /// Whether the branch ran inside a memory transaction.
    pub const fn in_transaction(self) -> bool {
        self.0 & Self::IN_TRANSACTION != 0
    }

    /// Whether the branch aborted a memory transaction.
    pub const fn aborted(self) -> bool {
        self.0 & Self::ABORT != 0
    }

    /// Cycles since the branch before, if the hardware counted them.
    pub const fn cycles(self) -> Option<u16> {
        match (self.0 >> Self::CYCLES_SHIFT) as u16 {
            0 => None,
            cycles => Some(cycles),
        }
    }

    /// How speculation went, if the hardware said.
    pub const fn speculation(self) -> Option<Speculation> {
        match (self.0 >> Self::SPEC_SHIFT) & 3 {
            1 => Some(Speculation::WrongPath),
            2 => Some(Speculation::NonSpeculative),
            3 => Some(Speculation::CorrectPath),
            _ => None,
        }
    }

    /// A wrong-path entry was fetched but never executed.
    pub const fn is_wrong_path(self) -> bool {
        matches!(self.speculation(), Some(Speculation::WrongPath))
    }

    /// The kind as a [`BranchKind`] discriminant, or 0 if it is unknown.
    pub const fn kind_code(self) -> u32 {
        match (self.0 >> Self::TYPE_SHIFT) & 15 {
            Self::EXTENDED_TYPE => 16 + ((self.0 >> Self::NEW_TYPE_SHIFT) & 15) as u32,
            code => code as u32,
        }
    }

    /// The kind of branch, if it is known.
    pub fn kind(self) -> Option<BranchKind> {
        BranchKind::from_code(self.kind_code())
    }

    /// These flags with the kind replaced.
    pub const fn with_kind(self, kind: BranchKind) -> Self {
        let rest = self.0 & !(15 << Self::TYPE_SHIFT | 15 << Self::NEW_TYPE_SHIFT);
        Self(match kind as u64 {
            code @ ..16 => rest | code << Self::TYPE_SHIFT,
            code => {
                rest | Self::EXTENDED_TYPE << Self::TYPE_SHIFT | (code - 16) << Self::NEW_TYPE_SHIFT
            }
        })
    }
}

/// What became of a branch that the CPU may have run ahead of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Speculation {
    /// Run speculatively, then thrown away.
    WrongPath,
    /// Retired without speculation.
    NonSpeculative,
    /// Run speculatively, then retired.
    CorrectPath,
}

impl Speculation {
    /// The name in text and JSON.
    pub const fn name(self) -> &'static str {
        match self {
            Self::WrongPath => "spec_wrong_path",
            Self::NonSpeculative => "non_spec_correct_path",
            Self::CorrectPath => "spec_correct_path",
        }
    }
}

macro_rules! branch_kinds {
    ($($(#[$doc:meta])* $kind:ident = $code:literal, $name:literal;)*) => {
        /// The kernel's branch types. Its `new_type` values follow from 16.
        #[repr(u8)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum BranchKind {
            $($(#[$doc])* $kind = $code,)*
        }

        impl BranchKind {
            const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$kind),)*
                    _ => None,
                }
            }

            /// The name in text and JSON.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

branch_kinds! {
    /// A conditional jump.
    Cond = 1, "cond";
    /// A direct, unconditional jump.
    Jump = 2, "jump";
    /// A jump through a register or memory.
    IndJump = 3, "ind_jump";
    /// A direct call.
    Call = 4, "call";
    /// A call through a register or memory.
    IndCall = 5, "ind_call";
    /// A return from a function.
    Ret = 6, "ret";
    /// A system call.
    Syscall = 7, "syscall";
    /// A return from a system call.
    Sysret = 8, "sysret";
    /// A conditional call.
    CondCall = 9, "cond_call";
    /// A conditional return.
    CondRet = 10, "cond_ret";
    /// A return from an exception or interrupt.
    Eret = 11, "eret";
    /// An interrupt or fault.
    Irq = 12, "irq";
    /// A system error.
    Serror = 13, "serror";
    /// A branch outside any transaction.
    NoTx = 14, "no_tx";
    /// An alignment fault.
    FaultAlign = 16, "fault_algn";
    /// A data fault.
    FaultData = 17, "fault_data";
    /// An instruction fault.
    FaultInst = 18, "fault_inst";
    /// Up to the architecture. On arm64, a fast interrupt.
    Arch1 = 19, "arch_1";
    /// Up to the architecture. On arm64, a debug halt.
    Arch2 = 20, "arch_2";
    /// Up to the architecture. On arm64, a debug exit.
    Arch3 = 21, "arch_3";
    /// Up to the architecture. On arm64, an instruction debug event.
    Arch4 = 22, "arch_4";
    /// Up to the architecture. On arm64, a data debug event.
    Arch5 = 23, "arch_5";
}
