//! A site in the form that the table of steps stores.

use std::rc::Rc;

use foldhash::HashMap;

use crate::binary::{Binary, BinaryId, BinaryRef};
use crate::model::{FileOffset, RuntimeAddr};
use crate::process::Symbolizer;
use crate::profile::Site;

/// A [`Site`] as two plain numbers. Packed sites sort in the same order as sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PackedSite {
    /// The index of the site's binary. For a site in no binary, it is one of the constants below.
    pub binary: u32,
    /// The file offset in that binary, or else the runtime address.
    pub offset: u64,
}

impl PackedSite {
    const UNMAPPED: u32 = u32::MAX - 2;
    const GUEST: u32 = u32::MAX - 1;
    const HYPERVISOR: u32 = u32::MAX;

    pub(crate) fn is_in_binary(self) -> bool {
        self.binary < Self::UNMAPPED
    }
}

impl From<Site> for PackedSite {
    #[inline]
    fn from(site: Site) -> Self {
        let (binary, offset) = match site {
            Site::Code(binary, offset) => (binary.index(), offset.0),
            Site::Unmapped(addr) => (Self::UNMAPPED, addr.0),
            Site::Guest(addr) => (Self::GUEST, addr.0),
            Site::Hypervisor(addr) => (Self::HYPERVISOR, addr.0),
        };
        Self { binary, offset }
    }
}

/// The binaries that counted sites lie in, by index.
///
/// A live capture unloads a binary after its last process has ended, unless a reference to it
/// remains. These references keep the binaries loaded until their sites have been named.
#[derive(Debug, Default)]
pub(crate) struct RetainedBinaries(HashMap<u32, Rc<Binary>>);

impl RetainedBinaries {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = (BinaryId, BinaryRef)> {
        self.0.values().map(|binary| (binary.id(), binary.to_ref()))
    }

    /// Keeps the binaries of these sites loaded.
    pub(crate) fn retain(&mut self, sites: &[Site], symbolizer: &Symbolizer) {
        for place in sites.iter().filter_map(|site| site.place()) {
            let binary = || symbolizer.binary(place.binary).clone();
            self.0.entry(place.binary.index()).or_insert_with(binary);
        }
    }

    /// The site that was packed. Its binary must have been retained.
    pub(crate) fn unpack(&self, PackedSite { binary, offset }: PackedSite) -> Site {
        match binary {
            PackedSite::UNMAPPED => Site::Unmapped(RuntimeAddr(offset)),
            PackedSite::GUEST => Site::Guest(RuntimeAddr(offset)),
            PackedSite::HYPERVISOR => Site::Hypervisor(RuntimeAddr(offset)),
            index => Site::Code(self.0[&index].id(), FileOffset(offset)),
        }
    }
}
