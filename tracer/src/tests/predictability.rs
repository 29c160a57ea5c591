//! The estimate of how often a branch is mispredicted.

use crate::analysis::predictability::Predictability;
use crate::binary::Search;
use crate::model::*;
use crate::process::Symbolizer;
use crate::profile::{PathCounts, Site};
use crate::scene;

#[test]
fn a_random_switch_is_found_without_kinds_even_in_little_memory() {
    let (symbolizer, event) = (
        Symbolizer::new(Search::default()),
        scene::event(StackKind::Consecutive),
    );
    let (mut counts, mut random) = (PathCounts::with_limit(200), fastrand::Rng::with_seed(2));
    let branch = |from, to| Branch {
        from: RuntimeAddr(from),
        to: RuntimeAddr(to),
        ..Branch::default()
    };
    for time in 0..1000 {
        // Each case starts just after the jump that ends the one before, as after a call.
        let cases = (0..16).map(|_| 0x200 + 0x10 * random.u64(..4));
        let stack = cases.flat_map(|case| [branch(case + 0xb, 0x100), branch(0x110, case)]);
        let sample = scene::sample(&event, time, RuntimeAddr(0x100), stack.collect());
        counts.add(&Event::Sample(sample), &symbolizer);
    }
    let estimates = Predictability::new(&counts);
    let switch = estimates.at(Site::Unmapped(RuntimeAddr(0x110))).unwrap();
    assert!(
        (0.73..0.77).contains(&switch.estimated_miss_rate),
        "{switch:?}"
    );
    assert_eq!(switch.executions, 15 * 1000);
}
