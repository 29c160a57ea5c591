//! What the shared core needs from the place where it runs.

use super::regions::Region;
use super::trace::{Core, Step};

/// Gives access to a thread's memory. It is the kernel, or a test.
pub trait MemoryHost: Sized {
    /// Fills `words` from the thread's memory, and says whether it could. The range starts at a
    /// multiple of eight and lies within one page.
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool;

    /// Describes the mapping that holds `address`, and says whether there is one.
    fn find_region(&mut self, address: u64, region: &mut Region) -> bool;

    /// Whether traces list their loads and stores.
    #[inline]
    fn lists_accesses(&self) -> bool {
        false
    }

    /// Calls [`MemoryRoutine::run`]. The eBPF program does so through one global function for each
    /// routine, so that the verifier checks it once and not on every path that leads to it.
    #[inline]
    fn call_memory(
        &mut self,
        routine: MemoryRoutine,
        core: &mut Core,
        first: u64,
        second: u64,
    ) -> Step {
        routine.run(self, core, first, second)
    }
}

/// Passes the list of the core's routines to the macro `$then`, after the tokens `$first`. Each has
/// its name, the name of its function in the eBPF object, and what it does.
#[macro_export]
macro_rules! with_memory_routines {
    ($then:ident, $($first:tt)*) => {
        $then! {
            $($first)*;
            FindLine, find_line, "Finds or reads a line of data.";
            FindRegion, find_region, "Finds the mapping that holds an address.";
            WatchAliases, watch_aliases, "Prepares for a store into a shared mapping.";
            CheckAliases, check_aliases, "Ends the trace at an alias of what it has stored into.";
            Load, load, "Loads up to eight bytes.";
            Store, store, "Stores up to eight bytes.";
        }
    };
}

macro_rules! declare_routines {
    ($(#[$doc:meta])* $name:ident; $($routine:ident, $function:ident, $job:literal;)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name {
            $(#[doc = $job] $routine,)*
        }
    };
}
pub(crate) use declare_routines;

with_memory_routines!(
    declare_routines,
    /// A part of the core that can be verified on its own. Its inputs are two words and the
    /// [`Core`], in which it leaves its results.
    MemoryRoutine
);

impl MemoryRoutine {
    /// Does the routine's work.
    #[cfg_attr(target_arch = "bpf", inline(always))]
    pub fn run(self, host: &mut impl MemoryHost, core: &mut Core, first: u64, second: u64) -> Step {
        // The checks of mappings are charged only when they have to ask the host.
        if !matches!(self, Self::FindRegion) {
            core.spend_on_call();
        }
        match self {
            Self::FindLine => core.find_line(host, first, second != 0),
            Self::FindRegion => core.find_region(host, first),
            Self::WatchAliases => core.watch_aliases(),
            Self::CheckAliases => core.check_aliases(first, second),
            Self::Load => core.load_bytes(host, first, second),
            Self::Store => core.store_bytes(host, first, second),
        }
    }
}
