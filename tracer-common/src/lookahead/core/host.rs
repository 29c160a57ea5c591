//! What the shared core needs from the place where it runs.

use super::accesses::AccessKind;
use super::pages::Page;
use super::regions::Region;
use super::trace::{Core, Step};
use super::value::funnel;

/// Gives access to a thread's memory. It is the kernel, or a test.
pub trait MemoryHost: Sized {
    /// Describes the page that holds `address`, and says whether it is present. `root` is the
    /// trace's [`Core::page_tables`], which also tells the host whether the trace is in the kernel.
    fn find_page(&mut self, root: u64, address: u64, page: &mut Page) -> bool;

    /// Whether the thread still has a page that was found earlier in the trace.
    #[inline]
    fn is_still_mapped(&mut self, _: &Page) -> bool {
        true
    }

    /// Fills `words` from the frame of a page, and says whether it could. The range starts at a
    /// multiple of eight.
    fn read(&mut self, at: u64, words: &mut [u64]) -> bool;

    /// Reads any eight bytes of a frame.
    #[inline]
    fn read_word(&mut self, at: u64) -> Option<u64> {
        let mut words = [0; 2];
        let needed = &mut words[..1 + usize::from(!at.is_multiple_of(8))];
        self.read(at & !7, needed)
            .then(|| funnel(words[0], words[1], at))
    }

    /// Describes the mapping that holds `address`, and says whether there is one.
    fn find_region(&mut self, address: u64, region: &mut Region) -> bool;

    /// Whether traces list their loads and stores.
    #[inline]
    fn lists_accesses(&self) -> bool {
        false
    }

    /// Whether loads are timed.
    #[inline]
    fn has_clock(&self) -> bool {
        false
    }

    /// The time in nanoseconds, once all earlier reads have ended.
    #[inline]
    fn now(&mut self) -> u64 {
        0
    }

    /// Ask this at the end of a loop's body. The body runs at least as often as `rounds` first
    /// says, and on some hosts without limit. A verifier checks each round of a loop that has a
    /// limit, but only one or two of a loop that has none.
    #[inline(always)]
    fn may_repeat(&self, rounds: &mut u64) -> bool {
        *rounds -= 1;
        *rounds != 0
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
            FindPage, find_page, "Finds the page that holds an address.";
            ConfirmPages, confirm_pages, "Withdraws the trace unless its pages are still there.";
            CopyLine, copy_line, "Prepares for the first store into a cache line.";
            FindRegion, find_region, "Finds the mapping that holds an address.";
            Load, load, "Loads up to eight bytes.";
            Store, store, "Stores up to eight bytes.";
            TimeLoad, time_load, "Times the first read of a cache line.";
            TimeRead, time_read, "Times a read of a frame.";
            ListLoad, list_load, "Lists a load of the current instruction.";
            ListStore, list_store, "Lists a store of the current instruction.";
            CloseRound, close_round, "Follows the counter of a loop.";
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
        // The others are charged when they have to ask the host.
        if matches!(self, Self::Load | Self::Store) {
            core.spend_on_call();
        }
        match self {
            Self::FindPage => core.find_page(host, first),
            Self::ConfirmPages => core.confirm_pages(host),
            Self::CopyLine => core.copy_line(host, first, second as u8),
            Self::FindRegion => core.find_region(host, first),
            Self::Load => core.load_bytes(host, first, second),
            Self::Store => core.store_bytes(host, first, second),
            Self::TimeLoad => core.time_first_touch(host, first),
            Self::TimeRead => core.time_read(host, first),
            Self::ListLoad => {
                core.list(first, second, AccessKind::Load);
                Ok(())
            }
            Self::ListStore => {
                core.list(first, second, AccessKind::Store);
                Ok(())
            }
            Self::CloseRound => core.close_round(),
        }
    }
}
