//! Wherever samples are counted, filters go by where each sample landed.

use std::path::PathBuf;

use tracer::abi::attr::SampleType;
use tracer::model::*;

use crate::scene::{self, CALL, REPEAT, Scene};
use crate::support::{self, succeed};
use crate::{report, rows};

const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;

/// One sample in `leaf` and two in `other`, whose branches are all in `spin`; four in `spin`, with a
/// call to `leaf`; and eight in the kernel, without branches.
fn record(scene: &Scene) -> PathBuf {
    let event = scene::event(StackKind::Consecutive);
    let mut events = scene.events(&event, []);
    events.push(Event::Mapping(Mapping {
        task: Task::leader(Pid::KERNEL),
        mode: Mode::Kernel,
        range: RuntimeAddr(KERNEL_TEXT)..RuntimeAddr(KERNEL_TEXT + 0x10_0000),
        offset: FileOffset(KERNEL_TEXT),
        path: "[kernel.kallsyms]_text".into(),
        build_id: BuildId::new(&[7; 20]),
        ..scene.mapping()
    }));
    for (count, ip, path) in [
        (1, scene.at(("leaf", 0)), &[REPEAT][..]),
        (2, scene.at(("other", 0)), &[REPEAT]),
        (4, scene.at(("spin", 0)), &[CALL]),
        (8, RuntimeAddr(KERNEL_TEXT + 16), &[]),
    ] {
        let mut sample = scene::sample(&event, 1000, ip, scene.stack(path, |_| 0));
        sample.call_chain = vec![ip];
        if ip.in_kernel_half() {
            sample.mode = Some(Mode::Kernel);
        }
        events.extend(vec![Event::Sample(sample); count]);
    }
    let mut attr = scene::attr();
    attr.sample_type |= SampleType::CALLCHAIN;
    scene::write(&scene.path("run"), attr, &event, &events);
    scene.path("run")
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_flat_profile_and_folded_stacks_keep_the_samples_that_landed_there() {
    let scene = Scene::new();
    let recording = record(&scene);
    let other = scene.at(("other", 0)).0;
    for (filter, expected) in [
        ("--symbol leaf".into(), &[1][..]),
        ("--symbol spin".into(), &[4]),
        ("--dso branchy".into(), &[4, 2, 1]),
        ("--dso [kernel.kallsyms]".into(), &[8]),
        ("-j k".into(), &[8]),
        ("-j u".into(), &[4, 2, 1]),
        (format!("--range {other:x}..{:x}", other + 1), &[2]),
        // Only a branch can be conditional, so this keeps the samples that have such a branch.
        ("-j cond --symbol other,spin".into(), &[2]),
    ] {
        let flat = report(&recording, &format!("--by sample --json {filter}"));
        let counts = flat
            .json_lines()
            .into_iter()
            .map(|row| row["count"].clone());
        assert_eq!(Vec::from_iter(counts), expected, "{filter}");
        assert!(!flat.stderr.contains("matched no"), "{flat:?}");

        let kept: u64 = expected.iter().sum();
        let types = report(&recording, &format!("--by type --json {filter}"));
        assert_eq!(types.summary()["samples"], kept, "{filter}");

        let mut export = support::tracer();
        export.arg("export").arg(&recording).args(filter.split(' '));
        let folded = succeed(export.args(["--format", "folded", "-o", "-"])).stdout;
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        assert_eq!(folded.lines().map(value).sum::<u64>(), kept, "{filter}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_page_filters_its_branches_and_its_samples_each_in_their_own_way() {
    let scene = Scene::new();
    let recording = record(&scene);
    let branches = report(&recording, "--json --symbol leaf");
    assert_eq!(rows(&branches, &["count"]), ["spin+11 leaf+0 4"]);
    let page = report(&recording, "--html - --symbol leaf");
    assert!(page.stderr.contains("; 4 branches"), "{}", page.stderr);
    let data = page.stdout.split(r#"type="application/json">"#).nth(1);
    let data = support::json(data.unwrap().split("</script>").next().unwrap());
    // The root, the thread, the mark of a stack with no caller, and one function. Each has its
    // depth, label, period and samples.
    let (run, frames) = (&data["runs"][0], &data["runs"][0]["flames"][0]["frames"]);
    assert_eq!(
        (frames.as_array().unwrap().len(), &frames[0][3]),
        (4, &1.into())
    );
    let function = frames[3][1].as_u64().unwrap() as usize;
    assert_eq!(run["functions"][function]["name"], "leaf");
}
