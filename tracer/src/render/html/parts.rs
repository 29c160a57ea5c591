//! Splits the blocks that ran into parts that are small enough to draw.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::analysis::annotate::Flow;

/// A graph of more blocks cannot be read.
pub(super) const MAX_BLOCKS: usize = 32;

/// The parts, each with its blocks in order of address. `heats` has a value for each block that ran.
///
/// A part starts at the hottest block that is left, and grows along the most used flows, so that a
/// hot loop stays in one part.
pub(super) fn split(heats: &[Option<f64>], flows: &[Flow]) -> Vec<Vec<usize>> {
    let mut neighbours = vec![Vec::new(); heats.len()];
    for flow in flows.iter().filter(|it| it.count != Some(0)) {
        neighbours[flow.from].push((flow.count, flow.to));
        neighbours[flow.to].push((flow.count, flow.from));
    }
    // The bits of a positive float are in the order of its value.
    let heat = |block: usize| heats[block].map(f64::to_bits);
    let mut is_left = Vec::from_iter(heats.iter().map(Option::is_some));
    let mut seeds = Vec::from_iter(0..heats.len());
    seeds.sort_by_key(|&block| Reverse(heat(block)));
    let (mut parts, mut part) = (Vec::new(), Vec::new());
    for seed in seeds {
        let mut frontier = BinaryHeap::from([(None, None, seed)]);
        while let Some((.., block)) = frontier.pop() {
            if std::mem::take(&mut is_left[block]) {
                part.push(block);
                let next = neighbours[block].iter();
                frontier.extend(next.map(|&(count, to)| (count, heat(to), to)));
            }
            if part.len() == MAX_BLOCKS {
                parts.push(std::mem::take(&mut part));
                break;
            }
        }
    }
    parts.extend((!part.is_empty()).then_some(part));
    parts.iter_mut().for_each(|part| part.sort_unstable());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::annotate::FlowKind;

    #[test]
    fn a_hot_loop_stays_whole_and_every_block_that_ran_is_in_one_part() {
        // Every tenth block is in the loop, and leads now and then to the eight after it.
        let heats = Vec::from_iter((0..200).map(|block| match block % 10 {
            0 => Some(1.0),
            9 => None,
            _ => Some(0.01),
        }));
        let flows = Vec::from_iter((0..200).map(|block| {
            let (from, count) = match block % 10 {
                0 => ((block + 190) % 200, 100),
                9 => (block - 1, 0),
                _ => (block - 1, 1),
            };
            Flow {
                from,
                to: block,
                kind: FlowKind::Taken,
                count: Some(count),
            }
        }));
        let parts = split(&heats, &flows);
        assert!((0..200).step_by(10).all(|it| parts[0].contains(&it)));
        assert!(parts.iter().all(|it| it.len() <= MAX_BLOCKS));
        let mut all = parts.concat();
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter((0..200).filter(|it| it % 10 != 9)));
    }
}
