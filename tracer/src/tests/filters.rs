//! `--dso`, `--symbol` and the branch filter in user space, and stacks from call-stack mode.

use std::sync::Arc;

use crate::binary::Search;
use crate::model::*;
use crate::refine::Refiner;
use tracer_common::filter::{BranchFilter, KindSet};

use crate::support::compile;
use crate::world::*;

fn by_name(dsos: &[&str], symbols: &[&str]) -> Selection {
    let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    Selection {
        dsos: owned(dsos),
        symbols: owned(symbols),
        ..Selection::default()
    }
}

fn refined(refiner: &mut Refiner, sample: Sample) -> Option<Sample> {
    let mut event = Event::Sample(sample);
    match (refiner.refine(&mut event), event) {
        (true, Event::Sample(sample)) => Some(sample),
        _ => None,
    }
}

#[test]
fn names_keep_a_branch_by_either_end_and_give_the_same_ranges_to_the_kernel() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile("gcc -O1", "whereami.c", folder.path().join("app"));
    let [first, main] = ["first", "main"].map(|name| address_of(&program, name));
    let mut refiner = Refiner::new(
        observing(Search::default(), []),
        by_name(&["app", "libz"], &["first", "frist"]),
    );
    assert_eq!(
        refiner.selected_ranges(&whole_file(&program)),
        std::slice::from_ref(&(first..main))
    );
    assert_eq!(refiner.selected_ranges(&named("/other")), []);
    refiner.refine(&mut Event::Mapping(whole_file(&program)));

    let mixed = Sample {
        branch_counters: vec![1, 2, 3],
        ..sample(PID, &[(main, first, 0), (main, main, 0), (first, main, 0)])
    };
    let kept = refined(&mut refiner, mixed).unwrap();
    assert_eq!(
        (kept.branch_counters, kept.event.stack),
        (vec![1, 3], StackKind::Filtered)
    );
    assert!(refined(&mut refiner, sample(PID, &[(main, main, 0)])).is_none());
    assert_eq!(
        refiner.unmatched_names(),
        [
            "--dso libz matched no mapped file: give a whole name, in its own letter case",
            "--symbol frist matched no function: give a whole name, in its own letter case"
        ]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_kind_filter_acts_on_classified_branches_and_call_records_make_a_stack() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile(
        "gcc -nostdlib -static",
        "branch_kinds.S",
        folder.path().join("kinds"),
    );
    let at = |name| address_of(&program, name);
    let filter = BranchFilter {
        kinds: KindSet::of(&[BranchKind::Call, BranchKind::IndCall]),
        ..BranchFilter::default()
    };
    let symbolizer = observing(Search::default(), [whole_file(&program)]);
    let mut refiner = Refiner::new(
        symbolizer,
        Selection {
            filter,
            ..Selection::default()
        },
    )
    .deferring_kinds();
    let stack = sample(
        PID,
        &["call", "ret", "ind_call"].map(|name| (at(name), at("_start"), 0)),
    );
    let mut calls = refined(&mut refiner, stack).unwrap();
    assert_eq!(
        calls
            .branches
            .iter()
            .map(|call| call.from)
            .collect::<Vec<_>>(),
        [at("call"), at("ind_call")]
    );

    Arc::make_mut(&mut calls.event).stack = StackKind::CallStack;
    calls.ip = Some(at("jump"));
    assert_eq!(
        refined(&mut refiner, calls).unwrap().call_chain,
        [at("jump"), at("zero_call"), at("ret")]
    );
}
