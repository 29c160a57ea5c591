//! Lists the conditional and indirect branches of two binaries, each with its counterpart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Side;
use super::binaries::{Comparison, Pair, base_name};
use super::loops::Loop;
use super::matching::{match_branches, pair_by_key};
use super::outline::Outline;
use crate::binary::{Binary, Symbol};
use crate::model::{BranchKind, FileOffset};

/// One branch, on each side that has it.
#[derive(Clone, Default)]
pub(super) struct Counterparts {
    pub offsets: [Option<FileOffset>; 2],
    pub is_indirect: bool,
    /// The loop that it can leave.
    pub ends: [Option<Arc<Loop>>; 2],
    /// The new build tests the opposite condition, and has swapped the two ways to match.
    pub is_inverted: bool,
    /// The function that it is in, if that was matched between different builds.
    pub function: Option<Arc<MatchedFunction>>,
}

pub(super) struct MatchedFunction {
    pub outlines: [Outline; 2],
    /// For each matched branch of the old outline, its index in the new one.
    new_indices: BTreeMap<usize, usize>,
}

impl MatchedFunction {
    /// The new index of the first branch that control meets from `offset` on.
    pub(super) fn landing(&self, side: usize, offset: FileOffset) -> Option<usize> {
        let index = self.outlines[side].landing(offset)?;
        match side {
            0 => self.new_indices.get(&index).copied(),
            _ => Some(index),
        }
    }
}

/// Whether a branch of this kind is indirect, or `None` if it has no choice to make.
fn is_indirect(kind: BranchKind) -> Option<bool> {
    match kind {
        BranchKind::Cond | BranchKind::CondCall | BranchKind::CondRet => Some(false),
        BranchKind::IndCall | BranchKind::IndJump => Some(true),
        _ => None,
    }
}

/// The branches of the functions that took a branch on either side.
pub(super) fn all(pair: &Pair, sides: &[Side; 2]) -> Vec<Counterparts> {
    let mut sources = [BTreeMap::new(), BTreeMap::new()];
    for (side, sources) in sources.iter_mut().enumerate() {
        for edge in sides[side]
            .profile
            .edges
            .iter()
            .filter(|it| it.kind != Some(BranchKind::Irq))
        {
            let place = edge
                .from
                .place()
                .filter(|it| Some(it.binary) == pair.ids[side]);
            sources.extend(place.map(|it| (it.offset, edge.kind)));
        }
    }
    let binaries = [0, 1].map(|side| pair.binary(sides, side));
    match (pair.comparison, binaries) {
        (Comparison::ByOffset, [_, Some(binary)]) => {
            let [mut all, new] = sources;
            all.extend(new);
            by_offset(binary, all)
        }
        (Comparison::ByName, _) => by_name(binaries, &sources),
        _ => Vec::new(),
    }
}

fn by_offset(binary: &Binary, sources: Sources) -> Vec<Counterparts> {
    let (mut all, mut outline) = (Vec::new(), Outline::default());
    let mut outlined = None;
    for (offset, kind) in sources {
        // A branch of unknown kind is compared as a conditional. If it is none, it is always taken.
        let Some(is_indirect) = kind.map_or(Some(false), is_indirect) else {
            continue;
        };
        let function = binary.function(offset);
        if function != outlined {
            let read = function
                .clone()
                .and_then(|it| Outline::read(binary, it, false));
            (outline, outlined) = (read.unwrap_or_default(), function);
        }
        let index = outline
            .branches
            .binary_search_by_key(&offset, |it| it.offset);
        all.push(Counterparts {
            offsets: [Some(offset); 2],
            is_indirect,
            ends: [(); 2].map(|()| outline.branches[index.ok()?].ends.clone()),
            ..Counterparts::default()
        });
    }
    all
}

/// The sources of the taken branches of one binary, with their kinds.
type Sources = BTreeMap<FileOffset, Option<BranchKind>>;

fn by_name(binaries: [Option<&Binary>; 2], sources: &[Sources; 2]) -> Vec<Counterparts> {
    let mut namesakes = BTreeMap::<String, [Vec<Arc<Symbol>>; 2]>::new();
    for (binary, sources) in binaries.iter().zip(sources) {
        for symbol in sources.keys().filter_map(|&it| (*binary)?.symbol(it).ok()) {
            namesakes
                .entry(base_name(&symbol.name).to_owned())
                .or_default();
        }
    }
    for (side, binary) in binaries.iter().enumerate() {
        for symbol in binary.iter().flat_map(|it| it.symbols()) {
            // An alias would list its function a second time.
            if let Some(symbols) = namesakes.get_mut(base_name(&symbol.name))
                && binary
                    .and_then(|it| it.symbol(symbol.range.start).ok())
                    .is_some_and(|it| it.linkage_name == symbol.linkage_name)
            {
                symbols[side].push(symbol);
            }
        }
    }
    let with_lines = binaries.iter().flatten().all(|it| it.dwarf().is_ok());
    let outline = |side: usize, symbol: &Symbol| {
        Outline::read(binaries[side]?, symbol.range.clone(), with_lines)
    };
    let has_run =
        |side: usize, symbol: &Symbol| sources[side].range(symbol.range.clone()).next().is_some();
    let mut all = Vec::new();
    for mut symbols in namesakes.into_values() {
        for [old, new] in pair_namesakes(&mut symbols) {
            if (has_run(0, &old) || has_run(1, &new))
                && let Some(outlines) = outline(0, &old).zip(outline(1, &new))
            {
                all.extend(of_function(outlines.into(), binaries));
            }
        }
        // If both sides have symbols left, it is not known which of them are new.
        for side in (0..2).filter(|side| symbols[1 - side].is_empty()) {
            for symbol in symbols[side].iter().filter(|it| has_run(side, it)) {
                let mut outlines = [Outline::default(), Outline::default()];
                outlines[side] = outline(side, symbol).unwrap_or_default();
                all.extend(of_function(outlines, binaries));
            }
        }
    }
    all
}

/// Pairs the symbols of one name: overloads, instances, pieces, and static functions of other files.
fn pair_namesakes(symbols: &mut [Vec<Arc<Symbol>>; 2]) -> Vec<[Arc<Symbol>; 2]> {
    let size = |symbol: &Symbol| symbol.range.end.0 - symbol.range.start.0;
    let mut pairs = pair_by_key(symbols, |_, it| (it.linkage_name.clone(), size(it)));
    pairs.extend(pair_by_key(symbols, |_, it| it.linkage_name.clone()));
    pairs.extend(pair_by_key(symbols, |_, it| (it.name.clone(), size(it))));
    pairs.extend(pair_by_key(symbols, |_, it| it.name.contains(".cold")));
    pairs
}

fn of_function(outlines: [Outline; 2], binaries: [Option<&Binary>; 2]) -> Vec<Counterparts> {
    let matched = match_branches(outlines.each_ref());
    let mut indices = Vec::from_iter(matched.iter().map(|pair| pair.map(Some)));
    for (side, outline) in outlines.iter().enumerate() {
        let is_matched = BTreeSet::from_iter(matched.iter().map(|pair| pair[side]));
        let alone = (0..outline.branches.len()).filter(|it| !is_matched.contains(it));
        indices.extend(alone.map(|index| [0, 1].map(|it| (it == side).then_some(index))));
    }
    let new_indices = matched.into_iter().map(<(_, _)>::from).collect();
    let function = Arc::new(MatchedFunction {
        outlines,
        new_indices,
    });
    let counterparts = |indices: [Option<usize>; 2]| {
        let branches = [0, 1].map(|side| Some(&function.outlines[side].branches[indices[side]?]));
        let landings = |side: usize| {
            let [taken, passed] = branches[side]?.ways?.map(|it| function.landing(side, it));
            Some([taken? as i64, passed? as i64])
        };
        // Both ways can meet again before the next branch. Their first lines then tell them apart.
        let lines = |side: usize| {
            let line = |at| Some(i64::from(binaries[side]?.frames(at).first()?.line?));
            let ([taken, passed], own) = (branches[side]?.ways?, line(branches[side]?.offset)?);
            Some([line(taken)? - own, line(passed)? - own])
        };
        let is_inverted = match branches.map(|it| it?.ends.as_ref()?.exit_at(it?.offset)) {
            [Some(old), Some(new)] => Some(old != new),
            _ => are_swapped(landings).or_else(|| are_swapped(lines)),
        };
        Some(Counterparts {
            offsets: branches.map(|it| it.map(|it| it.offset)),
            is_indirect: is_indirect(branches[0].or(branches[1])?.kind)?,
            ends: branches.map(|it| it?.ends.clone()),
            is_inverted: is_inverted == Some(true),
            function: Some(function.clone()),
        })
    };
    indices.into_iter().filter_map(counterparts).collect()
}

/// Whether a branch's two ways have changed places, or `None` if `ways` does not tell them apart.
fn are_swapped(ways: impl Fn(usize) -> Option<[i64; 2]>) -> Option<bool> {
    let (old, new) = (ways(0)?, ways(1)?);
    (old[0] != old[1]).then_some(old == [new[1], new[0]])
}
