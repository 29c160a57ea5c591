//! Files that are no recordings, are damaged or are hostile: a clear word, soon, in little memory.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::Arc;

use tracer::model::{EventInfo, Source, StackKind};

use crate::craft::*;
use crate::scene::{self, CALL, Scene};
use crate::support::{Finished, fail, finish};
use crate::{report, report_command, rows};

/// Reports on these bytes with 256 MiB of address space and 20 seconds of CPU time.
fn report_on(bytes: &[u8]) -> Finished {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let script = r#"ulimit -v 262144; ulimit -t 20; exec "$0" report "$1""#;
    finish(
        Command::new("sh")
            .args(["-c", script, env!("CARGO_BIN_EXE_tracer")])
            .envs(crate::support::ISOLATION)
            .arg(file.path()),
    )
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let Finished { code, stderr, .. } = report_on(bytes);
    assert_eq!(code, Some(1), "{stderr}");
    assert!(
        stderr.contains(cause) && stderr.lines().count() == 1,
        "no `{cause}` in: {stderr}"
    );
}

fn patched(mut bytes: Vec<u8>, offset: usize, word: u64) -> Vec<u8> {
    bytes[offset..][..8].copy_from_slice(&word.to_le_bytes());
    bytes
}

fn plain() -> RawAttr {
    RawAttr::new(128, IP_TID_TIME)
}

#[test]
fn what_is_no_recording_is_named_as_such() {
    assert_refused(b"", "empty");
    assert_refused(
        b"\x7fELF and so on, for a while",
        "not a perf.data recording",
    );
    assert_refused(b"PERFILE2\x68", "cut short");
    assert_refused(b"2ELIFREP\0\0\0\0\0\0\0\x68", "big-endian");
    assert_refused(b"PERFILE2\x10\0\0\0\0\0\0\0", "before it lists any event");
    assert_refused(&file(&plain(), &[round()]), "the profile is empty");
    assert!(fail(&mut report_command("/".as_ref(), "")).contains("folder"));
    assert!(
        fail(&mut report_command("/no/such.data".as_ref(), ""))
            .contains("/no/such.data: No such file")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_filter_that_the_recording_cannot_answer_is_refused_with_the_reason() {
    let scene = Scene::new();
    let event = Arc::new(EventInfo {
        source: Some(Source::Lookahead),
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    });
    let recording = scene.record("ahead", &event, vec![scene.stack(&[CALL], |_| 0)]);
    for (options, cause) in [
        ("--mispredicted", "come from look-ahead"),
        ("--min-cycles 2", "come from look-ahead"),
        ("-j stack", "not recorded in call-stack mode"),
        ("- -", "only once"),
    ] {
        let stderr = fail(&mut report_command(&recording, options));
        assert!(stderr.contains(cause), "{options}: {stderr}");
    }
}

#[test]
fn lengths_that_a_record_cannot_hold_are_refused() {
    for field in [BRANCH_STACK, CALLCHAIN, STACK_USER] {
        for claimed in [2, 1 << 32, (1 << 61) + 1, u64::MAX] {
            let attr = RawAttr::new(128, IP_TID_TIME | field);
            assert_refused(
                &file(&attr, &[sample(&[1, TASK, 1, claimed, 0])]),
                "more than fits",
            );
        }
    }
    let vectors = sample(&[1, TASK, 1, 6, 1 << 32, 1 << 32, 0, 0]);
    assert_refused(
        &file(&RawAttr::new(176, IP_TID_TIME | REGS_INTR), &[vectors]),
        "more than fits",
    );
    assert_refused(
        &file(&plain(), &[sample(&[1, TASK, 1]), vec![0; 64]]),
        "a length of 0 bytes",
    );
}

#[test]
fn headers_past_the_limits_are_refused() {
    let good = file(&plain(), &[sample(&[1, TASK, 1])]);
    assert_eq!(report_on(&good).code, Some(0));
    assert_refused(&patched(good.clone(), 16, 0), "header is damaged");
    assert_refused(&patched(good.clone(), 32, 1 << 40), "over the limit");
    assert_refused(
        &patched(good.clone(), 104 + 128 + 8, 1 << 40),
        "over the limit",
    );
    assert_refused(
        &pipe(&plain(), &vec![plain().record(2); 4096]),
        "limit of 4096",
    );
    let newer = [
        words(&[u64::from_le_bytes(*b"TRACER\0\0"), 1]),
        br#"{"version":2}"#.to_vec(),
    ]
    .concat();
    assert_refused(
        &pipe(&plain(), &[record(EVENT_UPDATE, 0, &newer)]),
        "newer tracer",
    );
}

#[test]
fn zstd_bombs_are_refused() {
    // Every 8 bytes of 0x70 are the header of a record of unknown type.
    let endless = || std::io::repeat(0x70).take(256 << 20);
    for kind in [COMPRESSED, COMPRESSED2] {
        assert_refused(
            &file(&plain(), &compressed(kind, endless(), 60_000)),
            "times its size",
        );
    }
    let huge_window = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 0, 0, 0];
    assert_refused(
        &file(&plain(), &[record(COMPRESSED, 0, &huge_window)]),
        "zstd",
    );
    let inner = compressed(COMPRESSED, &round()[..], 100).concat();
    assert_refused(
        &file(&plain(), &compressed(COMPRESSED, &inner[..], 100)),
        "holds another",
    );
}

#[test]
fn a_killed_perf_leaves_a_file_that_is_read_with_a_warning() {
    let whole = file(&plain(), &vec![sample(&[1, TASK, 1]); 3]);
    let killed = patched(whole[..whole.len() - 5].to_vec(), 48, 0);
    let Finished { code, stderr, .. } = report_on(&killed);
    assert!(
        code == Some(0) && stderr.contains("killed") && stderr.contains("2 samples"),
        "{stderr}"
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_mapped_path_that_is_now_a_fifo_does_not_hang() {
    let scene = Scene::new();
    let recording = scene.record(
        "run",
        &scene::event(StackKind::Consecutive),
        [scene.stack(&[CALL], |_| 0)],
    );
    std::fs::remove_file(&scene.binary).unwrap();
    nix::unistd::mkfifo(&scene.binary, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(
        rows(&report(&recording, "--json"), &["count"]),
        ["?+null ?+null 1"]
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn escape_sequences_in_names_never_reach_the_terminal() {
    let mut scene = Scene::new();
    scene.binary = "/gone/\x1b[2J\u{9b}".into();
    let mut event = scene::event(StackKind::Consecutive);
    std::sync::Arc::make_mut(&mut event).name = "\x1b]0;title\x07\u{9b}".into();
    let recording = scene.record("run", &event, [scene.stack(&[CALL], |_| 0)]);
    for options in ["", "--json", "--by sample", "--by sample --json"] {
        let Finished { stdout, stderr, .. } = report(&recording, options);
        assert!(
            stdout.contains("[2J") && stderr.contains("]0;title"),
            "{stdout}{stderr}"
        );
        assert!(
            !(stdout + &stderr).contains(['\x1b', '\x07', '\u{9b}']),
            "{options}"
        );
    }
}

#[test]
fn zeros_at_the_end_of_an_unfinished_file_are_a_cut() {
    let records = [sample(&[1, TASK, 1]), vec![0; 4096]];
    let Finished { code, stderr, .. } = report_on(&patched(file(&plain(), &records), 48, 0));
    assert!(code == Some(0) && stderr.contains("cut short"), "{stderr}");
}

#[test]
fn script_prints_every_sample_before_a_damaged_record() {
    let mut records = vec![sample(&[1, TASK, 1]); 5000];
    records.push(words(&[4 << 48 | 9]));
    let recording = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&recording, file(&plain(), &records)).unwrap();
    let mut script = crate::support::tracer();
    let Finished {
        code,
        stdout,
        stderr,
    } = finish(script.arg("script").arg(recording.path()));
    assert!(
        code == Some(1) && stderr.contains("a length of 4 bytes"),
        "{stderr}"
    );
    assert_eq!(stdout.lines().count(), 5000);
}

#[test]
fn script_still_warns_of_a_cut_when_a_sample_is_damaged() {
    let records = [sample(&[1, TASK, 1, 0]), sample(&[1, TASK, 2, u64::MAX])];
    let damaged = file(&RawAttr::new(128, IP_TID_TIME | CALLCHAIN), &records);
    let recording = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&recording, patched(damaged, 48, 0)).unwrap();
    let mut script = crate::support::tracer();
    let Finished { code, stderr, .. } = finish(script.arg("script").arg(recording.path()));
    assert!(code == Some(1) && stderr.contains("killed"), "{stderr}");
}

#[test]
fn a_damaged_feature_costs_no_sample() {
    let records = [feature(12, &words(&[u64::MAX])), sample(&[1, TASK, 1])];
    let Finished { code, stderr, .. } = report_on(&pipe(&plain(), &records));
    assert!(
        code == Some(0) && stderr.contains("damaged where it gives its event names"),
        "{stderr}"
    );
}

#[test]
fn sorting_stays_within_its_memory_and_counts_what_came_too_late() {
    // 300 MiB with no round mark, and then a record that is older than them all.
    let (mut random, mut padding) = (fastrand::Rng::with_seed(1), vec![0; 60_800]);
    let mut packer = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for time in (2..5200).chain([1]) {
        random.fill(&mut padding[..64]);
        let body = [&words(&[1, TASK, time])[..], &padding].concat();
        packer.write_all(&record(SAMPLE, 2, &body)).unwrap();
    }
    let packed = packer.finish().unwrap();
    let records = packed.chunks(60_000).map(|it| record(COMPRESSED, 0, it));
    let Finished { code, stderr, .. } = report_on(&file(&plain(), &Vec::from_iter(records)));
    assert_eq!(code, Some(0), "{stderr}");
    assert!(
        stderr.contains("5199 samples") && stderr.contains("1 records too far out of time order"),
        "{stderr}"
    );
}
