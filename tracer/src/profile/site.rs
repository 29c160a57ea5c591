//! An address as the profile knows it.

use crate::binary::{BinaryId, Miss};
use crate::model::{FileOffset, Mode, RuntimeAddr};
use crate::process::{Place, Symbolizer};

/// A place in a binary or, failing that, a bare address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site {
    /// A [`Place`], spelled out so that a site takes two words.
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
    /// The site of `addr`, from what looking it up gave in a sample of `mode`.
    #[inline]
    pub(super) fn new(found: Result<Place, Miss>, addr: RuntimeAddr, mode: Option<Mode>) -> Self {
        match (found, mode) {
            (Ok(place), _) => place.into(),
            (_, Some(Mode::GuestUser | Mode::GuestKernel)) => Self::Guest(addr),
            (_, Some(Mode::Hypervisor)) => Self::Hypervisor(addr),
            _ => Self::Unmapped(addr),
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
