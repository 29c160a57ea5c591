//! How each command is told which recordings to read, and how it reads numbers.

use std::fs;

use tracer::model::{BranchFlags, StackKind};

use crate::scene::{self, Scene};
use crate::support::{Finished, finish, tracer};

/// A folder with `a.data`, whose samples all land in `spin`.
fn scene() -> Scene {
    let scene = Scene::new();
    let stack = scene.stack(&[scene::CALL, scene::RETURN], |_| BranchFlags::PREDICTED);
    let event = scene::event(StackKind::Consecutive);
    scene.record("a.data", &event, vec![stack; 1200]);
    scene
}

fn run(scene: &Scene, arguments: &str) -> Finished {
    let mut command = tracer();
    command.current_dir(&scene.folder);
    finish(command.args(arguments.split_whitespace()))
}

#[track_caller]
fn stdout(scene: &Scene, arguments: &str) -> String {
    let finished = run(scene, arguments);
    assert_eq!(finished.code, Some(0), "{arguments}: {}", finished.stderr);
    finished.stdout
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn every_command_takes_dash_i_and_defaults_to_perf_data() {
    let scene = scene();
    let default = scene.path("perf.data");
    for command in ["script", "report", "annotate", "export --format bolt -o -"] {
        let missing = run(&scene, command);
        assert_eq!(missing.code, Some(1));
        assert!(missing.stderr.contains("no perf.data in this folder"));
        let expected = stdout(&scene, &format!("{command} a.data"));
        assert!(!expected.is_empty());
        assert_eq!(stdout(&scene, &format!("{command} -i a.data")), expected);
        fs::copy(scene.path("a.data"), &default).unwrap();
        assert_eq!(stdout(&scene, command), expected);
        fs::remove_file(&default).unwrap();
    }
    fs::copy(scene.path("a.data"), scene.path("b.data")).unwrap();
    let [one, merged] =
        ["a.data", "a.data b.data"].map(|it| stdout(&scene, &format!("report {it}")));
    assert_ne!(one, merged);
    assert_eq!(stdout(&scene, "report a.data ./a.data"), one);
    assert_eq!(stdout(&scene, "report -i a.data --input=b.data"), merged);
    assert_eq!(stdout(&scene, "report a.data -i b.data"), merged);
    assert_eq!(run(&scene, "script a.data -i a.data").code, Some(2));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn annotate_tells_a_function_from_a_recording_and_defaults_to_the_hottest() {
    let scene = scene();
    let [spin, leaf] = ["spin", "leaf"].map(|it| stdout(&scene, &format!("annotate a.data {it}")));
    let hottest = run(&scene, "annotate a.data");
    assert_eq!(hottest.stdout, spin);
    assert!(hottest.stderr.contains("spin, the hottest function"));
    assert_eq!(
        stdout(&scene, "annotate a.data a.data"),
        stdout(&scene, "annotate a.data a.data spin")
    );

    fs::copy(scene.path("a.data"), scene.path("perf.data")).unwrap();
    fs::copy(&scene.binary, scene.path("leaf")).unwrap();
    for arguments in ["leaf", "a.data leaf", "-i a.data leaf", "-s leaf a.data"] {
        assert_eq!(stdout(&scene, &format!("annotate {arguments}")), leaf);
    }
    let misspelled = run(&scene, "annotate b.data").stderr;
    assert!(misspelled.contains("cannot open b.data"), "{misspelled}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn numeric_flags_take_suffixes_and_digit_groups() {
    let scene = scene();
    for count in ["1k", "1,000", "1e3"] {
        let samples = stdout(&scene, &format!("script a.data --json -n {count}"));
        assert_eq!(samples.lines().count(), 1000);
        stdout(&scene, &format!("report a.data --limit {count}"));
        for flag in ["-F", "-c", "-n", "--min-cycles"] {
            // The later flag is refused, so this one was accepted, and nothing is captured.
            let refused = run(&scene, &format!("run {flag} {count} --depth 0")).stderr;
            assert!(
                refused.contains("invalid value '0' for '--depth"),
                "{refused}"
            );
        }
    }
    for wrong in ["run -F 1.000", "run -c 1,5", "run --min-cycles 70k"] {
        let refused = run(&scene, wrong);
        assert_eq!(refused.code, Some(2));
        assert!(refused.stderr.contains("give a whole number"), "{wrong}");
    }
}
