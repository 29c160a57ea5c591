//! What the aggregator counts branches by, packed so that its table stays small and quick to search.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use bytemuck::NoUninit;
use foldhash::HashMap;

use super::Site;
use crate::binary::Binary;
use crate::model::{BranchFlags, FileOffset, RuntimeAddr};
use crate::process::{Classified, Symbolizer};

/// A [`Site`] as two plain numbers, which sort as sites do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Point {
    /// The index of a binary, or one of the constants below.
    pub area: u32,
    pub position: u64,
}

impl Point {
    const UNMAPPED: u32 = u32::MAX - 2;
    const GUEST: u32 = u32::MAX - 1;
    const HYPERVISOR: u32 = u32::MAX;

    pub fn is_code(self) -> bool {
        self.area < Self::UNMAPPED
    }
}

impl From<Site> for Point {
    #[inline]
    fn from(site: Site) -> Self {
        let (area, position) = match site {
            Site::Code(binary, offset) => (binary.index(), offset.0),
            Site::Unmapped(addr) => (Self::UNMAPPED, addr.0),
            Site::Guest(addr) => (Self::GUEST, addr.0),
            Site::Hypervisor(addr) => (Self::HYPERVISOR, addr.0),
        };
        Self { area, position }
    }
}

/// The binaries that have been counted, by index. A live capture lets go of those that nobody holds.
#[derive(Debug, Default)]
pub(super) struct Held(HashMap<u32, Rc<Binary>>);

impl Held {
    pub fn hold(&mut self, sites: &[Site], symbolizer: &Symbolizer) {
        for place in sites.iter().filter_map(|site| site.place()) {
            let binary = || symbolizer.binary(place.binary).clone();
            self.0.entry(place.binary.index()).or_insert_with(binary);
        }
    }

    /// The site that a point was made from. Its binary must be held.
    pub fn site(&self, Point { area, position }: Point) -> Site {
        match area {
            Point::UNMAPPED => Site::Unmapped(RuntimeAddr(position)),
            Point::GUEST => Site::Guest(RuntimeAddr(position)),
            Point::HYPERVISOR => Site::Hypervisor(RuntimeAddr(position)),
            index => Site::Code(self.0[&index].id(), FileOffset(position)),
        }
    }
}

/// A branch, the straight run of code that led to it, and all that is said of it but its cycles.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Eq, NoUninit)]
pub(super) struct Step {
    /// Of the source and the target, like `areas`.
    positions: [u64; 2],
    areas: [u32; 2],
    /// The low bits of the branch's flags, with a cycle count of 1 for any at all.
    flags: u32,
    /// How far before `from` the run began, or [`Self::NO_RUN`].
    run: u32,
}

impl Step {
    const NO_RUN: u32 = u32::MAX;
    /// The flags up to the extended type, less the cycles.
    const KEPT_FLAGS: u32 = 0x3ff0_000f;
    const EXACT: u32 = 1 << 31;

    #[inline]
    pub fn new(from: Point, to: Point, flags: BranchFlags, run: Option<u32>, exact: bool) -> Self {
        let timed = u32::from(flags.cycles().is_some()) << BranchFlags::CYCLES_SHIFT;
        let flags = flags.0 as u32 & Self::KEPT_FLAGS | timed | if exact { Self::EXACT } else { 0 };
        Self {
            positions: [from.position, to.position],
            areas: [from.area, to.area],
            flags,
            run: run.unwrap_or(Self::NO_RUN),
        }
    }

    /// The source and the target.
    #[inline]
    pub fn ends(&self) -> [Point; 2] {
        [0, 1].map(|end| Point {
            area: self.areas[end],
            position: self.positions[end],
        })
    }

    pub fn flags(&self) -> BranchFlags {
        BranchFlags((self.flags & !Self::EXACT).into())
    }

    /// Where the run that led to the branch began, if that is known.
    pub fn start(&self) -> Option<Point> {
        (self.run != Self::NO_RUN).then(|| Point {
            area: self.areas[0],
            position: self.positions[0] - u64::from(self.run),
        })
    }

    /// Whether look-ahead worked the step out, so that its run is beyond doubt.
    pub fn is_exact(&self) -> bool {
        self.flags & Self::EXACT != 0
    }

    /// Gives the branch its kind, and moves its source to the instruction that was found.
    pub fn correct(&mut self, Classified { kind, shift }: Classified) {
        self.flags = self.flags().with_kind(kind).0 as u32 | self.flags & Self::EXACT;
        if let Some(position) = self.positions[0].checked_add(shift.into()) {
            self.positions[0] = position;
            self.run = self.run.saturating_add(shift.into());
        }
    }
}

impl PartialEq for Step {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // One test, in registers.
        let [a, b]: [[u64; 4]; 2] = [*self, *other].map(bytemuck::cast);
        (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) == 0
    }
}

impl Hash for Step {
    /// Two wide writes take half the multiplications of six narrow ones.
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        let [first, second]: [u128; 2] = bytemuck::cast(*self);
        state.write_u128(first);
        state.write_u128(second);
    }
}
