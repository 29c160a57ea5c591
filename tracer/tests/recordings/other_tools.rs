//! perf and BOLT read what tracer writes, and tracer reads what perf writes.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tracer::model::{BranchCounters, BranchFlags, EventInfo, StackKind};
use tracer::perfdata::Writer;

use crate::reading::{perf, read};
use crate::scene::{self, Scene};
use crate::support::{installed, succeed};

/// Ten samples of one call and its return: finished, killed, in pipe mode and with counters.
fn recordings(scene: &Scene) -> [PathBuf; 4] {
    let plain = EventInfo {
        name: "my-event:u".into(),
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    };
    ["finished", "killed", "pipe", "counters"].map(|name| {
        let counters = (name == "counters").then(|| BranchCounters {
            events: vec!["r1".into()],
            width: 2,
        });
        let event = Arc::new(EventInfo {
            counters,
            ..plain.clone()
        });
        let start = if name == "pipe" {
            Writer::pipe
        } else {
            Writer::file
        };
        let mut writer = start(
            File::create(scene.path(name)).unwrap(),
            scene::attr(),
            event.clone(),
            Default::default(),
        )
        .unwrap();
        let stack = scene.stack(&[scene::CALL, scene::RETURN], |_| BranchFlags::PREDICTED);
        scene
            .events(&event, vec![stack; 10])
            .iter()
            .for_each(|event| writer.event(event).unwrap());
        if name == "killed" {
            writer.flush()
        } else {
            writer.finish()
        }
        .unwrap();
        scene.path(name)
    })
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn perf_shows_symbols_branches_and_the_events_name() {
    if !installed(&["perf", "gcc"]) {
        return;
    }
    let scene = Scene::new();
    for recording in recordings(&scene) {
        let script = perf("script -F comm,tid,event,ip,sym,brstacksym", &recording);
        assert_eq!(
            (script.stdout.lines().count(), &*script.stderr),
            (10, ""),
            "{recording:?}"
        );
        for expected in [
            "branchy",
            "41",
            "my-event:u",
            " spin",
            "leaf+0x1/spin+0x10/P",
            "spin+0xb/leaf+0x0/P",
        ] {
            assert!(
                script.stdout.contains(expected),
                "{recording:?} lacks {expected}: {}",
                script.stdout
            );
        }
        let report = perf(
            "report --stdio -q -b --sort symbol_from,symbol_to",
            &recording,
        )
        .stdout;
        let words = report.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words.contains("50.00% [.] spin [.] leaf"),
            "{recording:?}: {report}"
        );
    }
    let id = scene.mapping().build_id.unwrap().to_string();
    for name in ["finished", "killed"] {
        assert!(
            perf("buildid-list", &scene.path(name)).stdout.contains(&id),
            "{name}"
        );
    }
    assert!(
        perf("report --stdio", &scene.path("finished"))
            .stdout
            .contains("Source Symbol")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn perf2bolt_counts_the_branches() {
    if !installed(&["perf", "perf2bolt-19", "gcc"]) {
        return;
    }
    for scene in ["-pie", "-no-pie"].map(Scene::linked_with) {
        for recording in &recordings(&scene)[..2] {
            let (profile, mut bolt) = (scene.path("profile"), Command::new("perf2bolt-19"));
            // Under any other name it optimizes the binary.
            bolt.arg0("perf2bolt");
            succeed(
                bolt.arg(&scene.binary)
                    .arg("-p")
                    .arg(recording)
                    .arg("-o")
                    .arg(&profile),
            );
            let profile = fs::read_to_string(profile).unwrap();
            assert!(
                profile.contains("1 spin/1 b 1 leaf/1 0 0 10\n"),
                "{recording:?}: {profile}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn perfs_own_recordings_give_the_samples_that_perf_shows() {
    if !installed(&["perf"]) || !crate::support::privileged() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let option_sets = [
        "-e cpu-clock --threads",
        "-e cpu-clock --threads -z",
        "-g -e cpu-clock -e task-clock",
        "-e {cpu-clock,task-clock,page-faults}:S",
        "-e cpu-clock -z --call-graph dwarf,512 --intr-regs=ax,r8",
        "-e cpu-clock --buildid-mmap -s -d -W",
    ];
    for (number, options) in option_sets.into_iter().enumerate() {
        let recording = folder.path().join(number.to_string());
        let record = format!("record -N --no-bpf-event -F 2000 {options} -o");
        // Leader sampling follows no child.
        let work =
            "head -c 1000000 /dev/urandom | gzip > /dev/null; exec gzip -c /bin/sh > /dev/null";
        succeed(
            Command::new("perf")
                .args(record.split(' '))
                .arg(&recording)
                .args(["sh", "-c", work]),
        );
        let script = perf("script -G --ns -F tid,time,period,ip", &recording).stdout;
        let expected: Vec<_> = script
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
            .collect();
        let contents = read(&recording).unwrap();
        let found = contents.samples().map(|sample| {
            let (tid, time, ip) = (
                sample.task.unwrap().tid,
                sample.time.unwrap().0,
                sample.ip.unwrap().0,
            );
            format!(
                "{tid} {}.{:09}: {} {ip:x}",
                time / 1_000_000_000,
                time % 1_000_000_000,
                sample.period.unwrap()
            )
        });
        assert!(expected.len() > 20, "{options}: {script}");
        assert_eq!(Vec::from_iter(found), expected, "{options}");
    }
}
