//! A recording keeps the reason why each look-ahead trace ended.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use crate::model::*;
use crate::perfdata::{Reader, Writer};

use crate::craft::{self, EVENT_UPDATE, IP_TID_TIME, RawAttr, SAMPLE, TASK, record, words};
use crate::reading::{perf, saved};
use crate::scene::{self, Scene};
use crate::support::installed;

fn lookahead_event() -> Arc<EventInfo> {
    Arc::new(EventInfo {
        source: Some(Source::Lookahead),
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    })
}

/// Every reason in turn, and then none.
fn reasons() -> impl Iterator<Item = Option<StopReason>> {
    StopReason::ALL.map(Some).into_iter().chain([None]).cycle()
}

fn write(mut writer: Writer, events: Vec<Event>) {
    let mut reasons = reasons();
    for mut event in events {
        if let Event::Sample(sample) = &mut event {
            sample.trace = reasons.next().unwrap().map(Trace::new);
        }
        writer.event(&event).unwrap();
    }
    writer.finish().unwrap();
}

/// The reason of each event, and the notices.
fn read_reasons(path: &Path) -> (Vec<Option<StopReason>>, Vec<String>) {
    let mut ahead = Reader::open(path).unwrap().read_ahead().unwrap();
    let mut found = Vec::new();
    while let Some(events) = ahead.next_batch().unwrap() {
        found.extend(events.iter().map(|it| match it {
            Event::Sample(sample) => sample.trace.as_ref().map(|it| it.stop),
            _ => None,
        }));
    }
    (found, ahead.take_notices())
}

#[test]
fn every_reason_survives_a_file_and_a_pipe() {
    let (file, event) = (saved(&[]), lookahead_event());
    let sample = |time| Event::Sample(scene::sample(&event, time, RuntimeAddr(1), Vec::new()));
    for start in [Writer::file as fn(File, _, _, _) -> _, Writer::pipe] {
        let writer = start(
            File::create(&file).unwrap(),
            scene::attr(),
            event.clone(),
            Default::default(),
        );
        // These fill more batches than the reader has, so that each is reused.
        write(writer.unwrap(), (1..=10_000).map(sample).collect());
        let expected = reasons().take(10_000).collect();
        assert_eq!(read_reasons(file.path()), (expected, Vec::new()));
    }
}

#[test]
fn a_newer_releases_reasons_are_matched_by_name_and_its_other_entries_skipped() {
    let description = br#"{"version":1,"event":"e","arch":"x86_64","source":"lookahead",
        "stack":"consecutive","stop_reasons":["not_invented_yet","syscall","depth"]}"#;
    let subject = u64::from_le_bytes(*b"TRACER\0\0");
    let update = [&words(&[subject, 1])[..], description, &[0]].concat();
    let mut records = vec![record(EVENT_UPDATE, 0, &update)];
    for index in 0..3 {
        let raw = [12, 0, 0, 0, 99, 3, 0, 1, 1, 1, 1, 1, 0, index, 0, 0];
        let fields = [&words(&[0x1000, TASK, 1])[..], &raw].concat();
        records.push(record(SAMPLE, 2, &fields));
    }
    let attr = RawAttr::new(128, IP_TID_TIME | 1 << 10);
    let (found, notices) = read_reasons(saved(&craft::pipe(&attr, &records)).path());
    let known = [None, Some(StopReason::Syscall), Some(StopReason::Depth)];
    assert_eq!(found, known);
    assert!(notices[0].contains("1 traces that ended"), "{notices:?}");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn perf_prints_the_same_with_reasons_and_without() {
    if !installed(&["perf", "gcc"]) {
        return;
    }
    let scene = Scene::new();
    let stack = scene.stack(&[scene::CALL, scene::RETURN], |_| 0);
    let outputs = [lookahead_event(), scene::event(StackKind::Consecutive)].map(|event| {
        let path = scene.path("recording");
        let writer = Writer::file(
            File::create(&path).unwrap(),
            scene::attr(),
            event.clone(),
            Default::default(),
        );
        write(
            writer.unwrap(),
            scene.events(&event, vec![stack.clone(); 20]),
        );
        ["script", "script -F ip,sym,brstacksym", "report --stdio"].map(|command| {
            let finished = perf(command, &path);
            // A report ends with a random tip.
            let before_tip = finished.stdout.split("# (Tip").next().unwrap();
            before_tip.to_owned() + &finished.stderr
        })
    });
    assert_eq!(outputs[0][1].matches("spin+0xb/leaf+0x0").count(), 20);
    assert_eq!(outputs[0], outputs[1]);
}
