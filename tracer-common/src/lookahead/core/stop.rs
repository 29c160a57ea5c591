//! Why a trace ended.

use bytemuck::Zeroable;

macro_rules! stop_reasons {
    ($($reason:ident, $name:literal, $description:literal;)*) => {
        /// Why a trace ended. The discriminants count from 0, in the order of [`Self::ALL`].
        #[repr(u8)]
        #[non_exhaustive]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Zeroable)]
        pub enum StopReason {
            $(#[doc = $description] $reason,)*
        }

        impl StopReason {
            /// How many reasons there are.
            pub const COUNT: usize = [$($name),*].len();

            /// Every reason.
            pub const ALL: [Self; Self::COUNT] = [$(Self::$reason),*];

            /// The name in JSON.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$reason => $name,)*
                }
            }

            /// A few words for people.
            pub const fn describe(self) -> &'static str {
                match self {
                    $(Self::$reason => $description,)*
                }
            }
        }
    };
}

stop_reasons! {
    Depth, "depth", "reached the depth";
    Budget, "budget", "spent the instruction budget";
    Syscall, "syscall", "system call";
    UnknownCondition, "unknown_condition", "branch on an unknown value";
    UnknownTarget, "unknown_target", "jump to an unknown address";
    UnknownStore, "unknown_store", "store to an unknown address";
    UnknownInstruction, "unknown_instruction", "instruction not modelled";
    PageNotPresent, "page_not_present", "page not present";
    Fault, "fault", "divide error or other trap";
    StoreIntoCode, "store_into_code", "store into the code being read";
    StoreBufferFull, "store_buffer_full", "too many stores";
    Not64Bit, "not_64_bit", "not 64-bit code";
    Pause, "pause", "wait for another thread";
    UnknownLoad, "unknown_load", "load from an unknown address";
    Protected, "protected", "access that the page forbids";
    Aliased, "aliased", "memory that was changed through another address";
    FloatTrap, "float_trap", "possible floating-point trap";
    CostCap, "cost_cap", "sampled faster than the cost cap";
    Device, "device", "memory of a device";
    KernelExit, "kernel_exit", "return from the kernel";
    ContextSwitch, "context_switch", "context switch";
    Tick, "tick", "overtaken by the scheduler's tick";
}

impl StopReason {
    /// Whether the interpreter ran at all.
    #[inline(always)]
    pub const fn has_begun(self) -> bool {
        !matches!(self, Self::Not64Bit | Self::CostCap)
    }

    /// Whether the trace might have gone on, had more been known at its start.
    #[inline(always)]
    pub const fn lacked_a_value(self) -> bool {
        matches!(
            self,
            Self::UnknownCondition
                | Self::UnknownTarget
                | Self::UnknownStore
                | Self::UnknownLoad
                | Self::FloatTrap
        )
    }
}
