//! Address spaces: from a runtime address to a place in a binary, with no file read.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::address_map::AddressMap;
use crate::binary::{Binary, BinaryId, Miss};
use crate::model::{CUT, FileOffset, KERNEL_DSO, Mapping, Mode, RuntimeAddr, Sample};

const KERNEL_HALF: RuntimeAddr = RuntimeAddr(1 << 63);

/// A byte of a binary, whatever process it was seen in and wherever it was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The binary.
    pub binary: BinaryId,
    /// Where in it.
    pub offset: FileOffset,
}

/// A binary as one address space has it mapped.
#[derive(Clone, Debug)]
pub(crate) struct Mapped {
    binary: Rc<Binary>,
    path: Arc<str>,
    identity: u64,
    /// What to add to an address to get its place.
    bias: u64,
}

impl PartialEq for Mapped {
    fn eq(&self, other: &Self) -> bool {
        (self.binary.id(), self.bias, &self.path) == (other.binary.id(), other.bias, &other.path)
    }
}

impl Eq for Mapped {}

impl Mapped {
    /// The addresses that a mapping covers, and what they show.
    pub(super) fn new(
        mapping: &Mapping,
        binary: Rc<Binary>,
        path: Arc<str>,
    ) -> (Range<RuntimeAddr>, Self) {
        let mut range = mapping.range.clone();
        let bias = if !binary.has_file_offsets() {
            0
        } else if !binary.is_kernel() {
            let offset = mapping.offset.0.wrapping_sub(binary.start_in_file());
            offset.wrapping_sub(range.start.0)
        } else if &*path == KERNEL_DSO {
            // Older perf starts the kernel at 0. The offset is the anchor symbol's address.
            range.start = range.start.max(RuntimeAddr(mapping.offset.0));
            // With its addresses hidden it starts at 0 all the same, and would claim any address.
            if range.end.in_kernel_half() {
                range.start = range.start.max(KERNEL_HALF);
            }
            mapping.offset.0.wrapping_neg()
        } else if range.start.0 == 0 {
            // A module whose address was hidden from the recorder.
            range.end = range.start;
            0
        } else {
            range.start.0.wrapping_neg()
        };
        let identity = foldhash::quality::FixedState::default().hash_one((binary.id(), &path));
        (
            range,
            Self {
                binary,
                path,
                identity,
                bias,
            },
        )
    }

    /// A whole binary, mapped so that each address is its own offset.
    pub(crate) fn whole(binary: Rc<Binary>) -> Self {
        Self {
            path: binary.name().into(),
            identity: binary.id().index().into(),
            bias: 0,
            binary,
        }
    }

    /// The same binary, mapped so that `addr` shows `offset`.
    pub(super) fn showing(&self, offset: FileOffset, addr: RuntimeAddr) -> Self {
        let bias = offset.0.wrapping_sub(addr.0);
        Self {
            bias,
            ..self.clone()
        }
    }

    /// The binary.
    pub(crate) fn binary(&self) -> &Rc<Binary> {
        &self.binary
    }

    /// The path that it was mapped from here. Copies of one build each have their own. Untrusted.
    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    /// A cheap stand-in for the binary and [`Self::path`] in the key of a cache.
    #[inline]
    pub(crate) fn identity(&self) -> u64 {
        self.identity
    }

    /// The place of an address in this mapping.
    #[inline]
    pub(crate) fn place(&self, addr: RuntimeAddr) -> Place {
        Place {
            binary: self.binary.id(),
            offset: FileOffset(addr.0.wrapping_add(self.bias)),
        }
    }

    /// The address of a place, were this mapping to reach it.
    pub(crate) fn address(&self, offset: FileOffset) -> RuntimeAddr {
        RuntimeAddr(offset.0.wrapping_sub(self.bias))
    }
}

/// The code that one process, or the kernel, has mapped.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub code: AddressMap<Mapped>,
}

/// The memory that one sample could see: its process's and the kernel's.
#[derive(Debug)]
pub struct Space<'a> {
    user: Option<&'a Layout>,
    kernel: &'a Layout,
    mode: Option<Mode>,
    /// Most addresses lie in the same mapping as the one before.
    last: Cell<Option<(&'a Range<RuntimeAddr>, &'a Mapped)>>,
}

impl<'a> Space<'a> {
    pub(super) fn new(user: Option<&'a Layout>, kernel: &'a Layout, mode: Option<Mode>) -> Self {
        Self {
            user,
            kernel,
            mode,
            last: Cell::new(None),
        }
    }

    fn is_foreign(&self) -> bool {
        !matches!(self.mode, None | Some(Mode::User | Mode::Kernel))
    }

    /// The mapping that holds an end of a branch, which goes by its address alone.
    #[inline]
    pub(crate) fn mapping(&self, addr: RuntimeAddr) -> Result<&'a Mapped, Miss> {
        match self.last.get() {
            Some((range, mapped)) if range.contains(&addr) => Ok(mapped),
            _ => self.search(addr),
        }
    }

    fn search(&self, addr: RuntimeAddr) -> Result<&'a Mapped, Miss> {
        if self.is_foreign() {
            return Err(Miss::Foreign);
        }
        if let Some(found) = self.user.and_then(|user| user.code.get(addr)) {
            self.last.set(Some(found));
            return Ok(found.1);
        }
        // Not remembered: the kernel's range may take in a process's own `[vsyscall]` page.
        Ok(self.kernel.code.get(addr).ok_or(Miss::Unmapped)?.1)
    }

    /// The mapping that holds the sample's `ip`, which goes by the sample's mode.
    pub(crate) fn mapping_of_ip(&self, ip: RuntimeAddr) -> Result<&'a Mapped, Miss> {
        let layout = match self.mode {
            Some(Mode::User) => self.user,
            Some(Mode::Kernel) => Some(self.kernel),
            _ => return self.mapping(ip),
        };
        layout
            .and_then(|layout| Some(layout.code.get(ip)?.1))
            .ok_or(Miss::Unmapped)
    }

    /// The place of an end of a branch.
    #[inline]
    pub fn locate(&self, addr: RuntimeAddr) -> Result<Place, Miss> {
        Ok(self.mapping(addr)?.place(addr))
    }

    /// Like [`Self::mapping`], with addresses around `addr` that have the same answer.
    pub(crate) fn extent(
        &self,
        addr: RuntimeAddr,
    ) -> Result<(Range<RuntimeAddr>, &'a Mapped), Miss> {
        let mapped = self.mapping(addr)?;
        let in_user = self.last.get().filter(|(range, _)| range.contains(&addr));
        let in_kernel = || {
            let found = self.kernel.code.get(addr)?;
            let is_shared = self.user.is_some_and(|user| user.code.overlaps(found.0));
            (!is_shared).then_some(found)
        };
        let range = in_user.or_else(in_kernel).map(|(range, _)| range.clone());
        Ok((range.unwrap_or(addr..addr), mapped))
    }

    /// The place of the sample's `ip`.
    pub fn locate_ip(&self, ip: RuntimeAddr) -> Result<Place, Miss> {
        Ok(self.mapping_of_ip(ip)?.place(ip))
    }

    /// Whether the process has mapped a file of this name.
    pub(crate) fn has_binary(&self, name: &str) -> bool {
        let everywhere = RuntimeAddr(0)..KERNEL_HALF;
        let mut all = self
            .user
            .into_iter()
            .flat_map(|it| it.code.overlapping(&everywhere));
        all.any(|(_, mapped)| mapped.binary.short_name() == name)
    }

    /// Whether an address is the kernel's, on a 32-bit machine too.
    pub(crate) fn in_kernel(&self, addr: RuntimeAddr) -> bool {
        addr.in_kernel_half()
            || self
                .mapping(addr)
                .is_ok_and(|mapped| mapped.binary.is_kernel())
    }

    /// Each entry of the sample's call stack, and an address within the instruction that the frame
    /// is at. A return address may lie past its function's end, so that is the byte before it.
    pub fn frames(&self, sample: &Sample) -> impl Iterator<Item = (RuntimeAddr, RuntimeAddr)> {
        let mut was_in_kernel = None;
        sample.call_chain.iter().map(move |&addr| {
            let in_kernel = self.in_kernel(addr);
            let is_return = was_in_kernel.replace(in_kernel) == Some(in_kernel) && addr != CUT;
            (addr, RuntimeAddr(addr.0.saturating_sub(is_return.into())))
        })
    }

    /// The binaries that a sample has an address in. One can come more than once.
    pub(crate) fn binaries_in(&self, sample: &Sample) -> impl Iterator<Item = &'a Rc<Binary>> {
        let ends = sample.branches.iter().flat_map(|it| [it.from, it.to]);
        let frames = self.frames(sample).map(|(_, within)| within);
        let mapped = ends.chain(frames).map(|addr| self.mapping(addr));
        let mapped = mapped.chain(sample.ip.map(|ip| self.mapping_of_ip(ip)));
        let mut last = None;
        (mapped.filter_map(|it| Some(it.ok()?.binary())))
            .filter(move |binary| last.replace(binary.id()) != Some(binary.id()))
    }
}
