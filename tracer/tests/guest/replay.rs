//! What the PMU reports is what comes out: live, from a recording, and as perf has it.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use tracer::model::{self, Event};
use tracer::perfdata::Reader;

use crate::rig::{self, RECORDING};
use crate::script::{Branch, KINDS, Script, Taken, stacks};
use crate::support;

/// Stacks of every depth, with addresses of every width and with every flag.
fn arbitrary_stacks() -> Vec<Vec<Branch>> {
    let mut rng = Rng::with_seed(1);
    let mut branch = |_| Branch {
        from: rng.u64(..) >> rng.u32(..64) | 1,
        to: (rng.i64(..) >> rng.u32(..64)) as u64,
        kind: rng.choice(KINDS),
        mispredicted: rng.bool().then(|| rng.bool()),
        cycles: rng.bool().then(|| rng.u16(..) >> rng.u32(..16) | 1),
        spec: None,
        in_tx: rng.bool(),
        abort: rng.bool(),
    };
    (0..=32)
        .map(|depth| (0..depth).map(&mut branch).collect())
        .collect()
}

fn stacks_by_perf() -> Vec<Vec<Branch>> {
    let stack = |line: &str| {
        line.split_whitespace()
            .skip(1)
            .map(Branch::from_perf)
            .collect()
    };
    rig::perf_script("ip,brstack").lines().map(stack).collect()
}

#[test]
fn the_output_equals_the_script_and_what_perf_records() {
    let _pmu = rig::pmu("intel");
    let scripted = arbitrary_stacks();
    let script = Script::of(&scripted);

    let live = rig::record("--lbr", &script);
    let samples = live.json_lines();
    assert_eq!(stacks(&samples), scripted);
    for sample in &samples {
        assert_eq!(
            [&sample["source"], &sample["comm"], &sample["mode"]],
            ["hardware", "player", "user"]
        );
        assert_eq!(sample["ip"]["sym"], "play");
    }
    let summary = live.summary();
    assert_eq!(
        [
            &summary["seen"],
            &summary["samples"],
            &summary["branches"],
            &summary["lost"]
        ],
        [33, 33, 528, 0]
    );
    assert_eq!(
        stacks_by_perf(),
        scripted,
        "perf, reading tracer's recording"
    );

    rig::perf_record(&script);
    assert_eq!(stacks_by_perf(), scripted, "perf, reading its own");
    assert_eq!(
        stacks(&rig::read_back("script --json").json_lines()),
        scripted,
        "tracer, reading perf's"
    );
}

#[test]
fn depth_keeps_the_newest_and_null_entries_are_left_out() {
    let _pmu = rig::pmu("intel");
    let full = arbitrary_stacks().pop().unwrap();
    let padded = vec![full[0], Branch::default(), Branch::default()];
    let live = rig::capture("--depth 5", &Script::of(&[&full, &padded]));
    assert_eq!(stacks(&live.json_lines()), [&full[..5], &full[..1]]);
}

fn stacks_in(recording: &Path, most: usize) -> Vec<Vec<model::Branch>> {
    let mut reader = Reader::open(recording).unwrap();
    let mut stacks = Vec::new();
    while let Some(event) = reader.next_event().unwrap().filter(|_| stacks.len() < most) {
        if let Event::Sample(sample) = event {
            stacks.push(sample.branches.clone());
        }
    }
    stacks
}

/// Records a script, and returns the ring buffer's bytes for each branch.
fn bytes_for_each_branch(script: &Script) -> f64 {
    let _ = fs::remove_file(RECORDING);
    let summary = rig::capture(&format!("--lbr -o {RECORDING}"), script).summary();
    summary["ring_bytes"].as_f64().unwrap() / summary["branches"].as_f64().unwrap()
}

#[test]
fn a_branch_takes_at_most_twelve_bytes_of_the_ring() {
    let _pmu = rig::pmu("intel");
    let mut rng = Rng::with_seed(2);
    // A program of 16 MiB and a library. One branch in four is far, and may go to the other.
    let mut at = 0x55d0_c0a0_0000;
    let mut branch = |_| {
        let from = at + rng.u64(..200);
        let (kind, to) = match rng.u32(..8) {
            0 => ("call", 0x55d0_c0a0_0000 + rng.u64(..16 << 20)),
            1 => ("ind_call", 0x7f3a_5c20_0000 + rng.u64(..2 << 20)),
            _ => ("cond", from - 500 + rng.u64(..1000)),
        };
        at = to;
        let (mispredicted, cycles) = (Some(rng.u32(..10) == 0), Some(rng.u16(1..300)));
        Branch {
            mispredicted,
            cycles,
            ..crate::script::branch(kind, from, to)
        }
    };
    let mut scripted: Vec<Vec<_>> = (0..40)
        .map(|_| (0..32).map(&mut branch).collect())
        .collect();
    scripted.iter_mut().for_each(|stack| stack.reverse());
    let bytes = bytes_for_each_branch(&Script::of(&scripted));
    assert!((1.0..=12.0).contains(&bytes), "{bytes} bytes a branch");
}

#[test]
fn stacks_from_real_cpus_come_through_unchanged() {
    let Some(folder) = support::public_recordings() else {
        return;
    };
    let recordings = [
        ("intel", "propeller_sample_1.perfdata1"),
        ("intel", "perf.data.branch-4.14"),
        ("intel", "perf.data.raw_callgraph_branch-3.4"),
        ("zen4", "perf.data.branch_stack_spec"),
    ];
    for (personality, name) in recordings {
        let _pmu = rig::pmu(personality);
        let real = stacks_in(&folder.join(name), 100);
        let taken = |it: &model::Branch| Taken {
            from: it.from.0,
            to: it.to.0,
            flags: it.flags.0,
            ..Taken::default()
        };
        let scripted: Vec<Vec<_>> = real
            .iter()
            .map(|stack| stack.iter().map(taken).collect())
            .collect();
        let bytes = bytes_for_each_branch(&Script::of(&scripted));
        assert_eq!(stacks_in(RECORDING.as_ref(), usize::MAX), real, "{name}");
        assert!(bytes <= 12.0, "{name}: {bytes} bytes a branch");
    }
}
