//! Several recordings, load addresses and builds in one report.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use tracer::binary::Search;
use tracer::model::{Branch, BuildId, Event, Mapping, RuntimeAddr, StackKind};
use tracer::perfdata::Writer;
use tracer::process::Symbolizer;
use tracer::profile::Aggregator;

use crate::scene::{self, CALL, REPEAT, Scene};
use crate::support::{hex, installed, succeed};
use crate::{report, report_command, rows};

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn many_recordings_merge_by_build_id_whatever_their_paths_and_addresses() {
    let mut scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    // With so few descriptors, the files cannot all be open at once.
    let mut command = Command::new("sh");
    command.envs(crate::support::ISOLATION);
    command.args([
        "-c",
        r#"ulimit -n 20; exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_tracer"),
        "report",
        "--json",
    ]);
    let real = scene.binary.clone();
    for run in 0..100 {
        scene.base += 0x7000;
        scene.binary = if run == 50 {
            real.clone()
        } else {
            format!("/gone/copy {run}").into()
        };
        if run % 10 != 0 {
            scene.binary = "/gone/branchy".into();
        }
        command.arg(scene.record(
            &format!("é {run}.data"),
            &event,
            [scene.stack(&[CALL], |_| 0)],
        ));
    }
    assert_eq!(
        rows(&succeed(&mut command), &["count"]),
        ["spin+11 leaf+0 100"]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn many_libraries_in_many_recordings_take_one_pass() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    let mut command = report_command("-".as_ref(), "--json");
    for run in 0..20 {
        let mut events = Vec::new();
        for library in 0..300 {
            // Each run loads the libraries in another order.
            let start = RuntimeAddr(0x7000_0000 + (library + run) % 300 * 0x1000);
            events.push(Event::Mapping(Mapping {
                range: start..RuntimeAddr(start.0 + 0x1000),
                path: format!("/gone/lib{library}.so").into(),
                build_id: BuildId::new(&(library + 1).to_le_bytes()),
                ..scene.mapping()
            }));
            let (from, to) = (RuntimeAddr(start.0 + 8), start);
            let branches = vec![Branch {
                from,
                to,
                ..Branch::default()
            }];
            events.push(Event::Sample(scene::sample(&event, 1, start, branches)));
        }
        let path = scene.path(&run.to_string());
        scene::write(&path, scene::attr(), &event, &events);
        match run {
            0 => command.stdin(File::open(path).unwrap()),
            _ => command.arg(path),
        };
    }
    assert_eq!(
        rows(&succeed(&mut command), &["count"]),
        ["?+null ?+null 20"; 300]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn another_build_at_the_same_path_is_neither_merged_nor_used() {
    let (old, mut new) = (
        Scene::linked_with("-Wl,--build-id=0x0102030405060708"),
        Scene::new(),
    );
    fs::copy(&new.binary, &old.binary).unwrap();
    new.binary = old.binary.clone();
    let event = scene::event(StackKind::Consecutive);
    let first = old.record("run", &event, vec![old.stack(&[CALL], |_| 0); 2]);
    let second = new.record("run", &event, [new.stack(&[CALL], |_| 0)]);
    let finished = succeed(report_command(&first, "--json").arg(second));
    assert_eq!(
        rows(&finished, &["count"]),
        ["?+null ?+null 2", "spin+11 leaf+0 1"]
    );
    assert!(
        finished.stderr.contains("0102030405060708"),
        "{}",
        finished.stderr
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn addresses_are_right_for_each_linker_and_alignment() {
    if !installed(&["ld.lld-19", "mold"]) {
        return;
    }
    let lld = "-B/usr/lib/llvm-19/bin -fuse-ld=lld";
    for flags in [
        "-no-pie",
        "-pie -fuse-ld=mold",
        "-pie -Wl,-z,max-page-size=0x200000",
        &format!("-pie {lld}"),
        &format!("-no-pie {lld}"),
    ] {
        let scene = Scene::linked_with(flags);
        let recording = scene.record(
            "run",
            &scene::event(StackKind::Consecutive),
            [scene.stack(&[CALL], |_| 0)],
        );
        let finished = report(&recording, "--json");
        assert_eq!(
            rows(&finished, &["kind"]),
            ["spin+11 leaf+0 call"],
            "{flags}"
        );
        assert_eq!(
            hex(&finished.json_lines()[0]["from"]["vaddr"]),
            scene.vaddr(CALL[0]),
            "{flags}"
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn standard_input_takes_either_mode_from_a_pipe_or_a_file() {
    let scene = Scene::new();
    let event = scene::event(StackKind::Consecutive);
    let stacks = [scene.stack(&[CALL], |_| 0)];
    let mut writer = Writer::pipe(
        File::create(scene.path("pipe")).unwrap(),
        scene::attr(),
        event.clone(),
        Default::default(),
    )
    .unwrap();
    scene
        .events(&event, stacks.clone())
        .iter()
        .for_each(|event| writer.event(event).unwrap());
    writer.finish().unwrap();
    for recording in [scene.path("pipe"), scene.record("file", &event, stacks)] {
        let mut cat = Command::new("cat")
            .arg(&recording)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        for input in [
            Stdio::from(cat.stdout.take().unwrap()),
            File::open(&recording).unwrap().into(),
        ] {
            let finished = succeed(report_command("-".as_ref(), "--json").stdin(input));
            assert_eq!(rows(&finished, &["count"]), ["spin+11 leaf+0 1"]);
        }
        cat.wait().unwrap();
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn trimming_bounds_an_endless_stream_and_keeps_what_is_hot() {
    let scene = Scene::new();
    let (hot, event) = (scene.branch(REPEAT, 0), scene::event(StackKind::Filtered));
    let stacks = (1..5000).map(|n| {
        vec![
            hot,
            Branch {
                from: RuntimeAddr(n),
                ..hot
            },
        ]
    });
    let (mut symbolizer, mut aggregator) = (
        Symbolizer::new(Search::default()),
        Aggregator::with_stacks(),
    );
    for mut event in scene.events(&event, stacks) {
        if let Event::Sample(sample) = &mut event {
            sample.call_chain = vec![sample.branches[1].from];
        }
        symbolizer.observe(&event);
        aggregator.add(&event, &symbolizer);
        aggregator.trim(100, &symbolizer);
    }
    let profile = aggregator.profile(&symbolizer);
    assert!(
        (50..=100).contains(&profile.edges.len()) && (50..=100).contains(&profile.stacks.len())
    );
    assert_eq!(
        profile.edges.iter().map(|edge| edge.tally.count).max(),
        Some(4999)
    );
}
