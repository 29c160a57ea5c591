//! Finds where the lines of a function have moved, without its source.
//!
//! The columns at which a line has code are its fingerprint. The lines of two builds are paired in
//! order, so that the most fingerprints agree and the distance between them changes least often.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::binary::LineOffset;

/// The columns that have code, on each line of a function.
pub(super) type Lines = BTreeMap<LineOffset, BTreeSet<u32>>;

/// A change of distance costs as much as this many lines that agree, since one may agree by chance.
const COST_OF_EDIT: f32 = 1.5;
/// How far a line can move within its function.
const MAX_DISTANCE: LineOffset = 300;
/// Longer functions are left as they are, which bounds time and memory.
const MAX_LINES: usize = 1 << 13;
/// Where a deleted line goes, so that its count lands on no other.
const NOWHERE: LineOffset = LineOffset::MAX / 2;

/// An old line and a new one, at the end of the best chain of pairs that leads to them.
#[derive(Clone, Copy, Default)]
struct Pair {
    old: LineOffset,
    distance: i32,
    score: f32,
    /// An index into all pairs. The first of those stands for the start of the function.
    previous: usize,
}

/// The new place of each line that has moved.
pub(super) fn align(old: &Lines, new: &Lines) -> BTreeMap<LineOffset, LineOffset> {
    if old.len().max(new.len()) > MAX_LINES {
        return BTreeMap::new();
    }
    let paired = best_chain(old, new);
    let place = |line: LineOffset| {
        let distance = paired.range(..=line).next_back().map_or(0, |it| *it.1);
        let place = i32::from(line) + distance;
        let next = paired.range(line..).find(|it| *it.0 != line);
        match next.is_some_and(|(&next, distance)| place >= i32::from(next) + distance) {
            true => NOWHERE,
            false => place.try_into().unwrap_or(NOWHERE),
        }
    };
    let places = old.keys().map(|&line| (line, place(line)));
    places.filter(|(line, place)| line != place).collect()
}

/// How far each line that has a counterpart has moved.
fn best_chain(old: &Lines, new: &Lines) -> BTreeMap<LineOffset, i32> {
    let new = Vec::from_iter(new);
    let mut pairs = vec![Pair::default()];
    // The best pair so far for each distance, and the best one before each new line.
    let mut at_distance = HashMap::from_iter([(0, 0)]);
    let mut before = vec![0; new.len() + 1];
    for (&line, columns) in old {
        let mut added = Vec::new();
        for (index, &(&place, others)) in new.iter().enumerate() {
            if line.abs_diff(place) > MAX_DISTANCE || columns.is_disjoint(others) {
                continue;
            }
            let distance = i32::from(place) - i32::from(line);
            let edited = (before[index], pairs[before[index]].score - COST_OF_EDIT);
            let unedited = at_distance
                .get(&distance)
                .map(|&it: &usize| (it, pairs[it].score));
            let (previous, score) = unedited.filter(|it| it.1 >= edited.1).unwrap_or(edited);
            let shared = columns.intersection(others).count() as f32;
            let score = score + shared / columns.len().max(others.len()) as f32;
            at_distance.insert(distance, pairs.len());
            added.push((index + 1, pairs.len()));
            pairs.push(Pair {
                old: line,
                distance,
                score,
                previous,
            });
        }
        let better = |a: usize, b: usize| {
            if pairs[b].score > pairs[a].score {
                b
            } else {
                a
            }
        };
        for (index, pair) in added {
            before[index] = better(before[index], pair);
        }
        for index in 1..before.len() {
            before[index] = better(before[index - 1], before[index]);
        }
    }
    let chain = std::iter::successors(Some(before[new.len()]), |&it| Some(pairs[it].previous));
    let chain = chain.take_while(|&it| it != 0);
    chain
        .map(|it| (pairs[it].old, pairs[it].distance))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A function whose lines each have code at one column, or none for a zero.
    fn lines(columns: &[u32]) -> Lines {
        let lines = (0..).zip(columns).filter(|it| *it.1 != 0);
        lines
            .map(|(line, &column)| (line, [column].into()))
            .collect()
    }

    #[test]
    fn lines_follow_an_insertion_and_a_deletion() {
        let old = lines(&[1, 2, 3, 4, 5, 6, 7, 8, 9]);
        let moved = align(&old, &lines(&[1, 2, 0, 0, 3, 4, 5, 7, 8, 9]));
        let known = [(2, 4), (3, 5), (4, 6), (5, NOWHERE), (6, 7), (7, 8), (8, 9)];
        assert_eq!(moved, known.into());
    }

    #[test]
    fn a_line_that_was_optimized_away_moves_nothing() {
        let old = lines(&[5, 9, 9, 5, 9, 9, 5, 3]);
        assert_eq!(align(&old, &lines(&[5, 0, 9, 5, 9, 0, 5, 0, 3])), [].into());
    }
}
