//! Finds which binary of the old run is which of the new one, and what their functions are called.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::Side;
use crate::binary::{Binary, BinaryId};
use crate::model::FileOffset;
use crate::profile::Site;

/// The suffixes that compilers give to the copies and pieces of a function.
const CLONE_SUFFIXES: [&str; 9] = [
    ".cold",
    ".constprop.",
    ".isra.",
    ".part.",
    ".llvm.",
    ".lto_priv.",
    ".localalias",
    ".specialized.",
    ".__uniq.",
];

/// How the code of two binaries is matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    /// They are one build, so their offsets agree.
    ByOffset,
    ByName,
    /// They are different builds, and one has no symbols.
    Whole,
}

/// A binary and its counterpart, if it has one.
pub(super) struct Pair {
    pub ids: [Option<BinaryId>; 2],
    /// The path on the new side, or else on the old.
    pub path: String,
    pub comparison: Comparison,
}

pub(super) struct Binaries {
    pub pairs: Vec<Pair>,
    /// For each side, the index in `pairs` of each binary that ran.
    pub pair_of: [BTreeMap<BinaryId, usize>; 2],
}

/// Whether an old binary and a new one are counterparts.
type PairingRule<'a> = &'a dyn Fn(&Binary, &Binary) -> bool;

/// The names of the functions that ran, for each binary that ran.
type Activity = BTreeMap<BinaryId, BTreeSet<String>>;

/// A function's name without what changes from build to build: `parse` for `parse.isra.0.cold`.
pub(super) fn base_name(symbol: &str) -> &str {
    let suffixes = CLONE_SUFFIXES.iter().filter_map(|it| symbol.find(it));
    &symbol[..suffixes.filter(|&at| at != 0).min().unwrap_or(symbol.len())]
}

fn activity(side: &Side) -> Activity {
    let sources = side.profile.edges.iter().map(|edge| edge.from);
    let hits = side.profile.hits.iter().map(|hit| hit.site);
    let frames = side
        .profile
        .stacks
        .iter()
        .flat_map(|it| it.frames.iter().copied());
    let mut sites = HashSet::default();
    sites.extend(sources.chain(hits).chain(frames));
    let mut activity = Activity::new();
    for place in sites.into_iter().filter_map(Site::place) {
        let names = activity.entry(place.binary).or_default();
        let symbol = side.symbolizer.binary(place.binary).symbol(place.offset);
        names.extend(symbol.map(|it| base_name(&it.name).to_owned()));
    }
    activity
}

fn is_same_build(old: &Binary, new: &Binary) -> bool {
    old.build_id().is_some() && old.build_id() == new.build_id() && old.has_code_of(new)
}

impl Binaries {
    pub(super) fn pair(sides: &[Side; 2]) -> Self {
        let active = sides.each_ref().map(activity);
        let names = |side: usize, binary: &Binary| active[side].get(&binary.id());
        let share_most_functions = |old: &Binary, new: &Binary| {
            let both = names(0, old).zip(names(1, new));
            both.is_some_and(|(old, new)| {
                let shared = old.intersection(new).count();
                shared != 0 && 2 * shared >= old.len().min(new.len())
            })
        };
        let rules: [PairingRule; 4] = [
            &is_same_build,
            &|old, new| old.name() == new.name(),
            &|old, new| old.short_name() == new.short_name(),
            &share_most_functions,
        ];
        let mut unpaired = sides
            .each_ref()
            .map(|it| Vec::from_iter(it.symbolizer.binaries()));
        let mut found = Vec::new();
        for rule in rules {
            let [olds, news] = &mut unpaired;
            olds.retain(|old| {
                let index = news.iter().position(|new| rule(old, new));
                found.extend(index.map(|index| [Some(*old), Some(news.remove(index))]));
                index.is_none()
            });
        }
        for (side, binaries) in unpaired.iter_mut().enumerate() {
            binaries.retain(|it| names(side, it).is_some());
        }
        // A program that was renamed and stripped has nothing else to be known by.
        if let [[old], [new]] = unpaired.each_ref().map(Vec::as_slice) {
            found.push([Some(*old), Some(*new)]);
            unpaired = Default::default();
        }
        found.extend(unpaired[0].iter().map(|&old| [Some(old), None]));
        found.extend(unpaired[1].iter().map(|&new| [None, Some(new)]));

        let (mut pairs, mut pair_of) = (Vec::new(), [BTreeMap::new(), BTreeMap::new()]);
        for both in found {
            let ran = [0, 1].map(|side| both[side].and_then(|it| names(side, it)));
            let (Some(latest), true) = (both[1].or(both[0]), ran != [None, None]) else {
                continue;
            };
            let comparison = match both {
                [Some(old), Some(new)] if is_same_build(old, new) => Comparison::ByOffset,
                [Some(_), Some(_)] if ran.iter().flatten().any(|it| it.is_empty()) => {
                    Comparison::Whole
                }
                _ => Comparison::ByName,
            };
            let ids = both.map(|binary| binary.map(|it| it.id()));
            for (index, id) in pair_of.iter_mut().zip(ids) {
                index.extend(id.map(|id| (id, pairs.len())));
            }
            let path = latest.name().to_owned();
            pairs.push(Pair {
                ids,
                path,
                comparison,
            });
        }
        Self { pairs, pair_of }
    }
}

impl Pair {
    /// The binary to read one side's code from. Of two copies of a build, either will do.
    pub(super) fn binary<'a>(&self, sides: &[Side<'a>; 2], side: usize) -> Option<&'a Binary> {
        let of = |side: usize| Some(&**sides[side].symbolizer.binary(self.ids[side]?));
        match self.comparison {
            Comparison::ByOffset => of(1).filter(|it| it.arch().is_ok()).or_else(|| of(0)),
            _ => of(side),
        }
    }

    /// The name by which the function at `offset` is matched with the other side's.
    pub(super) fn function_name(
        &self,
        sides: &[Side; 2],
        side: usize,
        offset: FileOffset,
    ) -> Option<String> {
        let binary = self.binary(sides, side)?;
        match (self.comparison, binary.symbol(offset)) {
            (Comparison::Whole, _) | (Comparison::ByName, Err(_)) => None,
            (_, Ok(symbol)) => Some(base_name(&symbol.name).to_owned()),
            (Comparison::ByOffset, Err(_)) => binary.function_name(offset),
        }
    }
}
