//! A site is an address that means the same in every process: a binary and a file offset.

use std::sync::Arc;

use crate::binary::{BinaryId, Miss};
use crate::model::{CUT, FileOffset, Mode, RuntimeAddr, Sample};
use crate::process::{Place, Space, Symbolizer};

/// A place in a binary or, failing that, a bare address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    /// In a binary. The fields are those of a [`Place`]; nesting one would make a site larger.
    Code(BinaryId, FileOffset),
    /// Nothing is known to have been mapped there.
    Unmapped(RuntimeAddr),
    /// In a virtual machine, where the host's binaries mean nothing.
    Guest(RuntimeAddr),
    /// In the hypervisor.
    Hypervisor(RuntimeAddr),
}

impl From<Place> for Site {
    fn from(place: Place) -> Self {
        Self::Code(place.binary, place.offset)
    }
}

impl Site {
    /// The outermost frame of a call stack that was cut short.
    pub const CUT: Self = Self::Unmapped(CUT);

    /// The site of `addr` in a sample of `mode`. `found` is the result of looking `addr` up.
    #[inline]
    pub(super) fn new(found: Result<Place, Miss>, addr: RuntimeAddr, mode: Option<Mode>) -> Self {
        match (found, mode) {
            (Ok(place), _) => place.into(),
            (_, Some(Mode::GuestUser | Mode::GuestKernel)) => Self::Guest(addr),
            (_, Some(Mode::Hypervisor)) => Self::Hypervisor(addr),
            _ => Self::Unmapped(addr),
        }
    }

    /// Where a sample landed, if it says so.
    pub(crate) fn of_sample(sample: &Sample, space: &Space) -> Option<Self> {
        let ip = sample.ip?;
        Some(Self::new(space.locate_ip(ip), ip, sample.mode))
    }

    /// The sample's call stack, innermost first.
    pub(crate) fn frames_of(sample: &Sample, space: &Space) -> impl Iterator<Item = Self> {
        let site = |(_, within)| Self::new(space.locate(within), within, sample.mode);
        space.frames(sample).map(site)
    }

    /// The sample's call stack or, if it has none, the one frame where it landed.
    pub(crate) fn stack_of(sample: &Sample, space: &Space) -> Arc<[Self]> {
        match sample.call_chain.is_empty() {
            true => Self::of_sample(sample, space).into_iter().collect(),
            false => Self::frames_of(sample, space).collect(),
        }
    }

    /// Its place, if it is in a binary.
    pub fn place(self) -> Option<Place> {
        match self {
            Self::Code(binary, offset) => Some(Place { binary, offset }),
            _ => None,
        }
    }

    /// The start of the function that holds it. A site in no known function stands for itself.
    pub fn function(self, symbolizer: &Symbolizer) -> Self {
        let Self::Code(binary, offset) = self else {
            return self;
        };
        let function = symbolizer.binary(binary).function(offset);
        function.map_or(self, |function| Self::Code(binary, function.start))
    }
}
