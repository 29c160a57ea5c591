//! Counts the loads and stores that look-ahead saw, by instruction and by the data that they touch.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use foldhash::HashMap;

use super::loads::LoadTimes;
use crate::datatypes::{Access, DataTypes, Unknown};
use crate::model::{AccessKind, Event, MemoryAccess, Sample, Vaddr};
use crate::process::{Place, Symbolizer};
use crate::profile::Site;
use crate::profile::count::packed_site::RetainedBinaries;

/// How often some memory was read and written. An atomic operation counts as a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) struct Traffic {
    /// The loads.
    pub reads: u64,
    /// The stores and atomic operations.
    pub writes: u64,
}

impl Traffic {
    /// Reads and writes together.
    pub(crate) fn total(self) -> u64 {
        self.reads + self.writes
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.reads += other.reads;
        self.writes += other.writes;
    }
}

/// The accesses of each instruction. Its memory grows with the instructions, not with the data.
#[derive(Debug, Default)]
pub(crate) struct AccessCounts {
    sites: HashMap<Site, SiteAccesses>,
    samples: u64,
    pub times: LoadTimes,
    binaries: RetainedBinaries,
}

/// The accesses of one instruction.
#[derive(Debug)]
struct SiteAccesses {
    traffic: Traffic,
    size: u8,
    /// The least and the greatest distance from the instruction to its data. The distance to a
    /// global is the same wherever the binary is loaded.
    distances: [i64; 2],
}

impl SiteAccesses {
    /// The data by the instruction or, failing that, by its addresses if all lie in one global.
    fn data(
        &self,
        place: Place,
        types: &mut DataTypes,
        symbolizer: &Symbolizer,
    ) -> Result<Access, Unknown> {
        let binary = symbolizer.binary(place.binary);
        types.at(binary, place.offset).or_else(|why| {
            let own = binary.vaddr(place.offset).map_err(|_| why)?;
            let global = |distance| {
                types.global(
                    binary,
                    Vaddr(own.0.wrapping_add_signed(distance)),
                    self.size.into(),
                )
            };
            match self.distances.map(global) {
                [Ok(first), Ok(last)] if first == last => Ok(Access {
                    variable: first.variable.filter(|_| first.member.is_none()),
                    ..first
                }),
                _ => Err(why),
            }
        })
    }
}

/// The accesses of a profile, by the data that they touched or by the reason why that is unknown.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub(crate) struct TypeTraffic {
    /// The accesses whose data is known.
    pub touched: BTreeMap<Access, Traffic>,
    /// How many accesses have each reason for unknown data.
    pub unknown: BTreeMap<Unknown, u64>,
}

/// An event's sample and its accesses, if it was recorded with them.
pub(crate) fn accesses_of(event: &Event) -> Option<(&Sample, &[MemoryAccess])> {
    match event {
        Event::Sample(sample) => Some((sample, sample.accesses()?)),
        _ => None,
    }
}

impl AccessCounts {
    /// Counts the event that `symbolizer` has just observed.
    pub(crate) fn add(&mut self, event: &Event, symbolizer: &Symbolizer) {
        let Some((sample, accesses)) = accesses_of(event) else {
            return;
        };
        self.samples += 1;
        self.times.add(event, symbolizer);
        let space = symbolizer.space(sample);
        for access in accesses {
            let site = Site::new(space.locate(access.ip), access.ip, sample.mode);
            let distance = access.addr.0.wrapping_sub(access.ip.0).cast_signed();
            let SiteAccesses {
                traffic, distances, ..
            } = self.sites.entry(site).or_insert_with(|| {
                self.binaries.retain(&[site], symbolizer);
                SiteAccesses {
                    traffic: Traffic::default(),
                    size: access.size,
                    distances: [distance; 2],
                }
            });
            *distances = [distances[0].min(distance), distances[1].max(distance)];
            match access.kind {
                AccessKind::Load => traffic.reads += 1,
                _ => traffic.writes += 1,
            }
        }
    }

    /// How many samples were recorded with their accesses.
    pub(crate) fn samples(&self) -> u64 {
        self.samples
    }

    /// The accesses of one instruction.
    pub(crate) fn at(&self, site: Site) -> Traffic {
        self.sites
            .get(&site)
            .map(|it| it.traffic)
            .unwrap_or_default()
    }

    /// The data that the instruction at `site` touches, if that is known.
    pub(crate) fn data_at(
        &self,
        site: Site,
        types: &mut DataTypes,
        symbolizer: &Symbolizer,
    ) -> Option<Access> {
        let accesses = self.sites.get(&site)?;
        accesses.data(site.place()?, types, symbolizer).ok()
    }

    /// Analyses the functions that made the accesses.
    pub(crate) fn by_type(&self, symbolizer: &Symbolizer) -> TypeTraffic {
        let (mut sums, mut types) = (TypeTraffic::default(), DataTypes::default());
        for (site, accesses @ SiteAccesses { traffic, .. }) in BTreeMap::from_iter(&self.sites) {
            let place = site.place().ok_or(Unknown::NoCode);
            match place.and_then(|it| accesses.data(it, &mut types, symbolizer)) {
                Ok(data) => *sums.touched.entry(data).or_default() += *traffic,
                Err(why) => *sums.unknown.entry(why).or_default() += traffic.total(),
            }
        }
        sums
    }
}
