//! Finds which branch of a function's old build is which of the new one.
//!
//! Source lines are matched first, allowing for lines that were added or removed. Then the branches
//! of each pair of lines are. A function without lines counts as one line.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::outline::{Outline, OutlinedBranch};
use crate::model::BranchKind;

/// Pairs the items that have equal keys, in order, where both sides have equally many of that key.
/// The others stay in `items`.
pub(super) fn pair_by_key<T, K: Ord>(
    items: &mut [Vec<T>; 2],
    key: impl Fn(usize, &T) -> K,
) -> Vec<[T; 2]> {
    let mut groups = BTreeMap::<K, [Vec<T>; 2]>::new();
    for (side, items) in items.iter_mut().enumerate() {
        for item in items.drain(..) {
            groups.entry(key(side, &item)).or_default()[side].push(item);
        }
    }
    let mut pairs = Vec::new();
    for [old, new] in groups.into_values() {
        if old.len() == new.len() {
            pairs.extend(old.into_iter().zip(new).map(<[T; 2]>::from));
        } else {
            items[0].extend(old);
            items[1].extend(new);
        }
    }
    pairs
}

/// The branches of each line, as indices into the outline.
type Lines = BTreeMap<i64, Vec<usize>>;

/// The indices of the branches that correspond.
pub(super) fn match_branches(outlines: [&Outline; 2]) -> Vec<[usize; 2]> {
    let [Some(old_start), Some(new_start)] = outlines.map(|it| it.first_line.map(i64::from)) else {
        return match_in_order(
            outlines,
            outlines.map(|it| (0..it.branches.len()).collect()),
            false,
        );
    };
    let lines = [lines(outlines[0], old_start), lines(outlines[1], new_start)];
    let match_lines = |pairs: Vec<[i64; 2]>| {
        let branches = |pair: [i64; 2]| [0, 1].map(|side| lines[side][&pair[side]].clone());
        let pairs = pairs.into_iter().map(branches);
        Vec::from_iter(pairs.flat_map(|it| match_in_order(outlines, it, true)))
    };
    let alike = |pairs: &[[usize; 2]]| {
        let is_alike = |it: &&[usize; 2]| {
            outlines[0].branches[it[0]].looks == outlines[1].branches[it[1]].looks
        };
        pairs.len() + pairs.iter().filter(is_alike).count()
    };
    // Where the compiler's work differs, lines cannot be told by their looks. The function may then
    // have stayed where it was, or have moved as far as its first or its last line.
    let [old_end, new_end] = lines
        .each_ref()
        .map(|it| it.keys().last().copied().unwrap_or(0));
    let shifts = [0, new_start - old_start, new_end - old_end];
    let anchor_sets = [BTreeMap::new(), anchors(outlines, &lines)];
    let guesses = anchor_sets
        .iter()
        .flat_map(|anchors| shifts.map(|it| follow_anchors(&lines, anchors, it)));
    let best = guesses
        .map(match_lines)
        .min_by_key(|pairs| Reverse(alike(pairs)));
    best.unwrap_or_default()
}

/// The lines that have branches.
fn lines(outline: &Outline, first: i64) -> Lines {
    let mut lines = Lines::new();
    for (index, branch) in outline.branches.iter().enumerate() {
        let line = branch.line.map_or(first, i64::from);
        lines.entry(line).or_default().push(index);
    }
    for indices in lines.values_mut() {
        indices.sort_by_key(|&it| {
            (
                &outline.branches[it].inlined,
                &outline.branches[it].inlined_lines,
            )
        });
    }
    lines
}

/// The old lines that look the same in the new build, each with how far it has moved.
fn anchors(outlines: [&Outline; 2], lines: &[Lines; 2]) -> BTreeMap<i64, i64> {
    let numbers = lines
        .each_ref()
        .map(|it| Vec::from_iter(it.keys().copied()));
    let [old, new] = [0, 1].map(|side| {
        let looks = |indices: &Vec<usize>| {
            Vec::from_iter(
                indices
                    .iter()
                    .map(|&it| identity(&outlines[side].branches[it])),
            )
        };
        Vec::from_iter(lines[side].values().map(looks))
    });
    let runs = capture_diff_slices(Algorithm::Patience, &old, &new).into_iter();
    let equal = runs.filter(|run| run.tag() == DiffTag::Equal);
    let pairs = equal.flat_map(|run| run.old_range().zip(run.new_range()));
    pairs
        .map(|(old, new)| (numbers[0][old], numbers[1][new] - numbers[0][old]))
        .collect()
}

/// Pairs lines. One that is no anchor has moved as far as the anchor before it, or the one after.
/// Before the first anchor, lines have moved by `first_shift`.
fn follow_anchors(
    [old, new]: &[Lines; 2],
    anchors: &BTreeMap<i64, i64>,
    first_shift: i64,
) -> Vec<[i64; 2]> {
    let mut pairs = Vec::from_iter(anchors.iter().map(|(line, shift)| [*line, line + shift]));
    let mut taken = BTreeSet::from_iter(pairs.iter().map(|pair| pair[1]));
    for &line in old.keys().filter(|it| !anchors.contains_key(it)) {
        let before = anchors
            .range(..line)
            .next_back()
            .map_or(first_shift, |it| *it.1);
        let after = anchors.range(line..).next().map_or(before, |it| *it.1);
        let mut candidates = [line + before, line + after].into_iter();
        let found = candidates.find(|it| new.contains_key(it) && taken.insert(*it));
        pairs.extend(found.map(|it| [line, it]));
    }
    pairs
}

fn identity(branch: &OutlinedBranch) -> (&'static str, &[String], &str) {
    let kind = match branch.kind {
        // The optimizer turns a call that ends its function into a jump.
        BranchKind::IndJump => BranchKind::IndCall,
        kind => kind,
    };
    (kind.name(), &branch.inlined, &branch.looks)
}

/// Pairs the branches that look alike, first those that are in the same order. The rest are paired
/// by their kind: all together if they are `of_one_line`, and else only within each changed stretch.
fn match_in_order(
    outlines: [&Outline; 2],
    indices: [Vec<usize>; 2],
    of_one_line: bool,
) -> Vec<[usize; 2]> {
    let of = |side: usize, index: usize| identity(&outlines[side].branches[index]);
    let [old, new] =
        [0, 1].map(|side| Vec::from_iter(indices[side].iter().map(|&it| of(side, it))));
    let (mut pairs, mut left) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (stretch, run) in capture_diff_slices(Algorithm::Patience, &old, &new)
        .iter()
        .enumerate()
    {
        let both = [&indices[0][run.old_range()], &indices[1][run.new_range()]];
        if run.tag() == DiffTag::Equal {
            pairs.extend(both[0].iter().zip(both[1]).map(|(old, new)| [*old, *new]));
            continue;
        }
        for (left, indices) in left.iter_mut().zip(both) {
            left.extend(indices.iter().map(|&index| (index, stretch)));
        }
    }
    let moved = pair_by_key(&mut left, |side, &(index, _)| of(side, index));
    let role = |side: usize, &(index, stretch): &(usize, usize)| {
        let (kind, inlined, _) = of(side, index);
        (kind, inlined, (!of_one_line).then_some(stretch))
    };
    // A loop's test is often copied to before the loop. The copy within the loop is the counterpart.
    let is_in_loop = |side: usize, index: usize| outlines[side].branches[index].ends.is_some();
    let looping = pair_by_key(&mut left, |side, it| {
        (role(side, it), is_in_loop(side, it.0))
    });
    let rest = [moved, looping, pair_by_key(&mut left, role)].concat();
    pairs.extend(rest.into_iter().map(|pair| pair.map(|it| it.0)));
    pairs
}
