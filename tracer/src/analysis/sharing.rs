//! Ranks the cache lines that threads share, and names their data and code. `docs/sharing.md` has
//! the rules.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::Hex;
use super::annotate::InlineChain;
use super::report::End;
use crate::datatypes::{Access, DataTypes};
use crate::isa::{LONGEST_INSTRUCTION, disassemble};
use crate::model::{FileOffset, RuntimeAddr, Vaddr};
use crate::process::{Place, Symbolizer};
use crate::profile::{AccessCounts, CacheLines, LineAccess, Profile, SharedLine, Site};

/// Where systems keep their shared libraries, with `/lib64` and the like.
const LIBRARY_FOLDERS: [&str; 3] = ["/lib", "/usr/lib", "/usr/local/lib"];

/// Why threads share a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub(crate) enum Sharing {
    /// They use different bytes, which only happen to be neighbours.
    False,
    /// One writes bytes that another uses.
    True,
}

impl Sharing {
    /// The name in text and JSON.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::False => "false",
            Self::True => "true",
        }
    }
}

impl Serialize for Sharing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// A cache line that threads share. The fields are the keys of its JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct SharingRow {
    /// The address of its first byte.
    pub line: Hex,
    /// The process.
    pub pid: i32,
    /// Whether the threads use the same bytes.
    pub sharing: Sharing,
    /// The samples at the instructions that use it.
    pub samples: u64,
    /// Their part of all samples, from 0 to 1.
    pub share: f64,
    /// How often one thread was seen on the line between two visits of another.
    pub interleavings: u64,
    /// In order of offset and thread.
    pub accesses: Vec<SharedAccess>,
}

/// One instruction's use of some bytes of a shared line, in one thread.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub(crate) struct SharedAccess {
    /// The thread.
    pub tid: i32,
    /// The first of the bytes, from the start of the line.
    pub offset: u8,
    /// How many bytes of the line.
    pub size: u8,
    /// `load`, `store` or `atomic`.
    pub kind: &'static str,
    /// How often it was seen.
    pub count: u64,
    /// The instruction, with its source line.
    pub ip: End,
    /// If the instruction is a library's, the call in the user's own code that led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<End>,
    /// The type that holds the bytes. Untrusted.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    /// The member of that type. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The variable that holds them. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
}

impl SharedAccess {
    /// As `stats.hits` for a global, and else as `struct stats.hits`. Untrusted.
    pub(crate) fn data_name(&self) -> Option<String> {
        let holder = self.variable.as_ref().or(self.type_name.as_ref())?;
        Some(match &self.member {
            Some(member) => format!("{holder}.{member}"),
            None => holder.clone(),
        })
    }
}

/// The shared lines, the costliest first. `lines`, `counts` and `profile` must have been given the
/// same samples.
pub(crate) fn rows<'a>(
    lines: &'a CacheLines,
    counts: &AccessCounts,
    profile: &'a Profile,
    symbolizer: &'a Symbolizer,
) -> impl ExactSizeIterator<Item = SharingRow> + use<'a> {
    let with_cost = |(id, line)| (samples_at(&line, counts, profile, symbolizer), id, line);
    let mut ranking = Vec::from_iter(lines.shared().into_iter().map(with_cost));
    ranking.sort_by_key(|(samples, _, line)| Reverse((*samples, line.interleavings)));
    let mut types = DataTypes::default();
    ranking
        .into_iter()
        .map(move |(samples, (pid, start), line)| {
            let mut by_caller = BTreeMap::<_, u64>::new();
            for (access, count) in line.accesses {
                let caller = own_caller(access.site, lines.callers(&access), symbolizer);
                let access = LineAccess {
                    callers: None,
                    ..access
                };
                *by_caller.entry((access, caller)).or_default() += count;
            }
            let describe = |((access, caller), count): ((LineAccess, Option<Site>), u64)| {
                let data = data_of(&access, start, &mut types, symbolizer);
                SharedAccess {
                    tid: access.tid.0,
                    offset: access.offset,
                    size: access.size,
                    kind: access.kind,
                    count,
                    ip: End {
                        addr: Some(Hex(access.ip.0)),
                        ..End::of(symbolizer, access.site, true)
                    },
                    caller: caller.map(|site| End::of(symbolizer, site, true)),
                    member: data.as_ref().and_then(|it| it.member.clone()),
                    variable: data.as_ref().and_then(|it| it.variable.clone()),
                    type_name: data.map(|it| it.type_name),
                }
            };
            SharingRow {
                line: Hex(start.0),
                pid: pid.0,
                sharing: if line.is_true_sharing {
                    Sharing::True
                } else {
                    Sharing::False
                },
                samples,
                share: samples as f64 / profile.totals.samples().max(1) as f64,
                interleavings: line.interleavings,
                accesses: by_caller.into_iter().map(describe).collect(),
            }
        })
}

/// For a site in a library, the innermost of its callers that is not in one.
fn own_caller(site: Site, callers: &[Site], symbolizer: &Symbolizer) -> Option<Site> {
    let is_library = |site: Site| {
        let Some(location) = End::of(symbolizer, site, true).location else {
            return false;
        };
        let is_installed = LIBRARY_FOLDERS
            .iter()
            .any(|it| location.dso.starts_with(it));
        is_installed && location.short_dso().contains(".so")
            || InlineChain::of(&location).is_some_and(|chain| chain.is_all_library())
    };
    let callers = is_library(site).then_some(callers)?;
    callers.iter().copied().find(|&it| !is_library(it))
}

/// The samples at a line's instructions and just after them, where an interrupt lands when they are
/// slow. An instruction that uses other lines too gives each its part.
fn samples_at(
    line: &SharedLine,
    counts: &AccessCounts,
    profile: &Profile,
    symbolizer: &Symbolizer,
) -> u64 {
    let mut own = BTreeMap::<Site, u64>::new();
    for (access, count) in &line.accesses {
        *own.entry(access.site).or_default() += count;
    }
    let mut parts = BTreeMap::<Site, f64>::new();
    for (site, count) in own {
        let part = count as f64 / counts.at(site).total().max(count) as f64;
        let next = site.place().and_then(|it| next_instruction(it, symbolizer));
        for landing in [site].into_iter().chain(next.map(Site::from)) {
            let known = parts.entry(landing).or_default();
            *known = known.max(part);
        }
    }
    let samples = |site: Site| {
        let hits = &profile.hits[profile.hits.partition_point(|it| it.site < site)..];
        let hits = hits.iter().take_while(|it| it.site == site);
        hits.map(|it| it.weight.samples).sum::<u64>() as f64
    };
    parts
        .into_iter()
        .map(|(site, part)| part * samples(site))
        .sum::<f64>()
        .round() as u64
}

fn next_instruction(place: Place, symbolizer: &Symbolizer) -> Option<Place> {
    let (binary, start) = (symbolizer.binary(place.binary), place.offset);
    let code = binary.code(start..FileOffset(start.0.checked_add(LONGEST_INSTRUCTION)?));
    let decoded = disassemble(binary.arch().ok()?, &code.ok()?, Vaddr(0))?;
    let offset = FileOffset(start.0 + decoded.first()?.bytes.len() as u64);
    Some(Place { offset, ..place })
}

/// A global of the instruction's binary is found by its address, and other data by the instruction.
fn data_of(
    access: &LineAccess,
    line: RuntimeAddr,
    types: &mut DataTypes,
    symbolizer: &Symbolizer,
) -> Option<Access> {
    let place = access.site.place()?;
    let binary = symbolizer.binary(place.binary);
    let load_bias = access.ip.0.wrapping_sub(binary.vaddr(place.offset).ok()?.0);
    let address = Vaddr((line.0 + u64::from(access.offset)).wrapping_sub(load_bias));
    let global = types.global(binary, address, access.size.into());
    global.or_else(|_| types.at(binary, place.offset)).ok()
}
