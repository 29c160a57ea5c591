//! Times loads. Look-ahead reads the very lines that the thread is about to load, so the time of
//! its first read of a line is the latency that the thread would have met.
//!
//! The read goes through the kernel's map of memory, and so needs another entry of the TLB than the
//! thread does. A miss of that entry would make a hit look slow. So another line of a new page is
//! read first. The time for that, with the walk of the page tables, counts only if the load's own line
//! turns out to be cold too, and a model of the thread's TLB does not have the page.

use bytemuck::{Pod, Zeroable};

use super::host::{MemoryHost, MemoryRoutine};
use super::memory::line_bit;
use super::pace::CYCLES_PER_NS;
use super::pages::{PAGE, Page};
use super::trace::{Core, Step};
use super::value::opaque;

/// A load that takes this much longer than a hit has missed the last cache.
pub const MISS_NS: u64 = 45;
/// No memory is this slow. The hypervisor took the CPU away meanwhile.
const STOLEN_NS: u64 = 2000;
/// If even a hit takes this long, the clock is too slow to read.
const SLOWEST_HIT_NS: u64 = 250;
/// The line that is read first lies this far from the load's own, out of a prefetcher's reach.
const AWAY: u64 = PAGE / 2;
/// How long the code of a walk takes when all that it reads is in the cache.
const WALK_CODE_NS: u64 = 40;
/// The entries of a current CPU's TLB, roughly.
const TLB_ENTRIES: usize = 4096;

/// What is known of the time of one listed access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(4))]
pub struct LoadTime {
    /// How long the read took, with the reading of the clock. It is 0 if it was not timed.
    pub ns: u16,
    /// The number of the last listed load that its address depends on, counted from 1, or else 0.
    pub source: u16,
}

/// Whether a clock that gave this time for a hit can tell hits from misses.
#[inline(always)]
pub fn is_usable_hit(ns: u64) -> bool {
    (1..=SLOWEST_HIT_NS).contains(&ns)
}

impl Core {
    /// Call this just before a load from `address`.
    #[inline(always)]
    pub(crate) fn time_load(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        if !host.has_clock() || self.pages.is_surely_touched(address) {
            return Ok(());
        }
        host.call_memory(MemoryRoutine::TimeLoad, self, address, 0)
    }

    /// This is a routine so that all reads are timed by the same code, which is then in the cache.
    #[inline(always)]
    pub(super) fn time_read(&mut self, host: &mut impl MemoryHost, at: u64) -> Step {
        let start = host.now();
        opaque(host.read_word(at & !7).unwrap_or(0));
        self.timed.end = host.now();
        self.timed.read_ns = self.timed.end.wrapping_sub(start);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn time_first_touch(&mut self, host: &mut impl MemoryHost, address: u64) -> Step {
        self.timed.start = host.now();
        let number = self.page_with(host, address ^ AWAY, Page::READABLE)?;
        let visit = &mut self.pages[number];
        let (touched, at) = (
            visit.touched | visit.written,
            visit.page.frame | (address % PAGE),
        );
        visit.touched |= line_bit(address);
        if touched & line_bit(address) != 0 {
            return Ok(());
        }
        self.timed.page_ns = 0;
        if touched == 0 || self.pace.effort.hit_ns == 0 {
            visit.touched |= line_bit(address ^ AWAY);
            host.call_memory(MemoryRoutine::TimeRead, self, at ^ AWAY, 0)?;
            self.timed.page_ns = self.timed.end.wrapping_sub(self.timed.start);
        }
        if self.pace.effort.hit_ns == 0 {
            // The first time, the code of the walk and of the clock is cold.
            self.timed.page_ns = 0;
            for _round in 0..2 {
                host.call_memory(MemoryRoutine::TimeRead, self, at ^ AWAY, 0)?;
            }
            self.pace.effort.hit_ns = self.timed.read_ns.min(STOLEN_NS) as u32 + 1;
        }
        host.call_memory(MemoryRoutine::TimeRead, self, at, 0)?;
        self.note_time(address);
        Ok(())
    }

    #[inline(always)]
    fn note_time(&mut self, address: u64) {
        let (effort, timed) = (&mut self.pace.effort, &mut self.timed);
        let (hit_ns, mut ns) = (u64::from(effort.hit_ns).wrapping_sub(1), timed.read_ns);
        if !is_usable_hit(hit_ns) || ns.max(timed.page_ns) > STOLEN_NS {
            return;
        }
        if ns >= hit_ns + MISS_NS {
            let page = (address ^ self.page_tables) / PAGE;
            let tag = (page / TLB_ENTRIES as u64) as u16;
            if core::mem::replace(&mut timed.tlb[page as usize % TLB_ENTRIES], tag) != tag {
                // That time also holds the walk's own code, and two more readings of the clock.
                ns = ns.max(timed.page_ns.saturating_sub(WALK_CODE_NS + 2 * hit_ns));
            }
            effort.miss_ns += (ns - hit_ns) as u32;
            self.pace.wait = (ns - hit_ns) * CYCLES_PER_NS;
        }
        timed.address = address;
        timed.load = LoadTime {
            ns: ns as u16,
            source: 0,
        };
    }
}

/// The load that is being timed.
#[derive(Zeroable)]
#[repr(C)]
pub struct Timed {
    /// When the search for its page began, and when the latest read ended.
    start: u64,
    end: u64,
    read_ns: u64,
    /// The time for the walk and the first read in a new page, or else 0.
    page_ns: u64,
    pub(super) address: u64,
    load: LoadTime,
    /// The pages of the latest misses, kept from trace to trace. Scattered accesses find their page
    /// here about as often as in the real TLB, although only few of them are sampled.
    tlb: [u16; TLB_ENTRIES],
}

impl Timed {
    /// The time of the load from `address`, if that is the one that was just timed.
    #[inline(always)]
    pub(super) fn take(&mut self, address: u64) -> LoadTime {
        match core::mem::take(&mut self.address) == address {
            true => self.load,
            false => LoadTime::zeroed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::accesses::AccessKind;
    use super::super::pages::DeniedKeys;
    use super::super::regions::Region;
    use super::*;

    /// Its clock takes 30 ns to read, and has steps of `tick`. The first read of `SLOW` takes `delay`.
    struct Clocked {
        time: u64,
        tick: u64,
        delay: u64,
    }

    const SLOW: u64 = 0x7040;

    impl MemoryHost for Clocked {
        fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
            *page = Page::in_place(address, Page::READABLE);
            true
        }

        fn read(&mut self, at: u64, _: &mut [u64]) -> bool {
            if at == SLOW {
                self.time += core::mem::take(&mut self.delay);
            }
            true
        }

        fn find_region(&mut self, _: u64, _: &mut Region) -> bool {
            false
        }

        fn has_clock(&self) -> bool {
            true
        }

        fn now(&mut self) -> u64 {
            self.time += 30;
            self.time / self.tick * self.tick
        }
    }

    /// The times of a load that hits, and of two loads from the slow line.
    fn times(tick: u64, delay: u64) -> [u16; 3] {
        let (mut core, mut host) = (
            Box::<Core>::new(bytemuck::Zeroable::zeroed()),
            Clocked {
                time: 0,
                tick,
                delay,
            },
        );
        core.start(32, DeniedKeys::default());
        for address in [0x5000, SLOW, SLOW + 8] {
            core.time_load(&mut host, address).unwrap();
            core.list(address, 8, AccessKind::Load);
        }
        core.accesses.complete();
        core::array::from_fn(|index| core.load_times()[index].ns)
    }

    #[test]
    fn only_a_first_touch_is_timed_and_neither_with_stolen_time_nor_by_a_coarse_clock() {
        assert_eq!(times(1, 300), [30, 330, 0]);
        assert_eq!(times(1, 50_000), [30, 0, 0]);
        assert_eq!(times(1_000_000, 300), [0, 0, 0]);
    }
}
