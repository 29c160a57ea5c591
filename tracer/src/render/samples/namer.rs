//! Finds out all that printing a sample needs from the symbolizer, so that another thread can print it.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashSet;

use crate::analysis::Location;
use crate::binary::Miss;
use crate::model::{FileOffset, RuntimeAddr, Sample};
use crate::process::{Mapped, Symbolizer};

const MAX_STRETCHES: usize = 200_000;
/// Of so many binaries, most belong to processes that have ended.
const MAX_BINARIES: usize = 1000;
const HINTS: usize = 1 << 18;
/// Functions start at multiples of 16 bytes, so one hint serves that many.
const HINT_SHIFT: u32 = 4;

/// Code whose places all print alike but for their offsets, described by one of those places.
pub(super) struct Stretch {
    pub location: Location,
    pub place: FileOffset,
}

/// An address that is ready to print.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shown {
    pub addr: RuntimeAddr,
    pub place: FileOffset,
    /// Stretches are numbered from 1 as they are found. An address in no mapping has 0.
    pub stretch: u32,
}

/// Samples that wait to be printed.
#[derive(Default)]
pub(super) struct Batch {
    /// Each comes with its thread's name.
    samples: Vec<(Sample, Option<String>)>,
    addresses: Vec<Shown>,
    pub new_stretches: Vec<Stretch>,
}

/// A sample with its addresses.
pub(super) struct Named<'a> {
    pub sample: &'a Sample,
    pub comm: Option<&'a str>,
    pub ip: Option<Shown>,
    /// The source and the target of each branch.
    pub ends: &'a [[Shown; 2]],
    /// The instruction of each access.
    pub accesses: &'a [Shown],
    pub frames: &'a [Shown],
}

impl Batch {
    /// A measure of the work and the memory that it takes.
    pub(super) fn size(&self) -> usize {
        self.addresses.len() + 16 * self.samples.len()
    }

    pub(super) fn clear(&mut self) {
        self.samples.clear();
        self.addresses.clear();
        self.new_stretches.clear();
    }

    pub(super) fn samples(&self) -> impl Iterator<Item = Named<'_>> {
        let mut rest = &self.addresses[..];
        let mut take = move |count: usize| rest.split_off(..count).unwrap_or_default();
        self.samples.iter().map(move |(sample, comm)| Named {
            sample,
            comm: comm.as_deref(),
            ip: take(sample.ip.is_some().into()).first().copied(),
            ends: take(2 * sample.branches.len()).as_chunks().0,
            accesses: take(sample.accesses().unwrap_or_default().len()),
            frames: take(sample.call_chain.len()),
        })
    }
}

pub(super) struct Namer {
    pub batch: Batch,
    lines: bool,
    /// For each stretch, the [identity](Mapped::identity) of its binary, and its places.
    stretches: Vec<(u64, Range<FileOffset>)>,
    binaries: HashSet<u64>,
    by_start: BTreeMap<(u64, FileOffset), u32>,
    /// The two stretches that were last used for each hash of a place. They are checked before use.
    hints: Vec<[u32; 2]>,
}

impl Namer {
    pub(super) fn new(lines: bool) -> Self {
        Self {
            batch: Batch::default(),
            lines,
            stretches: vec![Default::default()],
            binaries: HashSet::default(),
            by_start: BTreeMap::new(),
            hints: vec![[0; 2]; HINTS],
        }
    }

    /// Whether it has grown past its limits, and a new one should take its place.
    pub(super) fn is_full(&self) -> bool {
        self.stretches.len() > MAX_STRETCHES || self.binaries.len() > MAX_BINARIES
    }

    /// Adds the sample that `symbolizer` has just observed to the batch.
    pub(super) fn add(&mut self, sample: &Sample, symbolizer: &Symbolizer) {
        let space = symbolizer.space(sample);
        if let Some(ip) = sample.ip {
            self.show(space.mapping_of_ip(ip), ip, ip);
        }
        for branch in &sample.branches {
            self.show(space.mapping(branch.from), branch.from, branch.from);
            self.show(space.mapping(branch.to), branch.to, branch.to);
        }
        let accesses = sample.accesses().unwrap_or_default().iter();
        for (addr, inside) in accesses
            .map(|it| (it.ip, it.ip))
            .chain(space.frames(sample))
        {
            self.show(space.mapping(inside), addr, inside);
        }
        let comm = sample.task.and_then(|task| symbolizer.comm(task));
        // A copy of the stack is large, and is never printed.
        let mut sample = sample.clone();
        sample.user_stack = Vec::new();
        self.batch.samples.push((sample, comm.map(String::from)));
    }

    /// Adds `addr`, which is part of the instruction at `inside`, or just past it.
    #[inline(always)]
    fn show(&mut self, mapped: Result<&Mapped, Miss>, addr: RuntimeAddr, inside: RuntimeAddr) {
        let (place, stretch) = match mapped {
            Ok(it) => (
                it.place(addr).offset,
                self.find(it, it.place(inside).offset),
            ),
            Err(_) => Default::default(),
        };
        self.batch.addresses.push(Shown {
            addr,
            place,
            stretch,
        });
    }

    #[inline(always)]
    fn find(&mut self, mapped: &Mapped, place: FileOffset) -> u32 {
        let shift = if self.lines { 0 } else { HINT_SHIFT };
        let slot = (place.0 >> shift).wrapping_add(mapped.identity()) as usize % HINTS;
        let [last, other] = self.hints[slot];
        if self.covers(last, mapped, place) {
            return last;
        }
        let stretch = match self.covers(other, mapped, place) {
            true => other,
            false => self.find_or_make(mapped, place),
        };
        self.hints[slot] = [stretch, last];
        stretch
    }

    #[inline(always)]
    fn covers(&self, stretch: u32, mapped: &Mapped, place: FileOffset) -> bool {
        let (binary, places) = &self.stretches[stretch as usize];
        *binary == mapped.identity() && places.contains(&place)
    }

    #[cold]
    fn find_or_make(&mut self, mapped: &Mapped, place: FileOffset) -> u32 {
        let (binary, identity) = (mapped.binary(), mapped.identity());
        let before = self.by_start.range(..=(identity, place)).next_back();
        if let Some((_, &known)) = before.filter(|it| self.covers(*it.1, mapped, place)) {
            return known;
        }
        let symbol = match self.lines {
            true => binary.symbol(place),
            false => binary.symbol_once(place),
        };
        let location = Location {
            dso: mapped.path().to_owned(),
            ..Location::in_symbol(binary, symbol.ok(), place, place, self.lines)
        };
        let places = match self.lines && binary.has_file_offsets() {
            true => place..FileOffset(place.0.saturating_add(1)),
            false => binary.stretch(place),
        };
        let stretch = self.stretches.len() as u32;
        self.binaries.insert(identity);
        if !places.is_empty() {
            self.by_start.insert((identity, places.start), stretch);
        }
        self.stretches.push((identity, places));
        self.batch.new_stretches.push(Stretch { location, place });
        stretch
    }
}
