//! What a recording says besides its records: its host, its PMU and its events' names.

use std::fs::{self, File};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::model::{BranchCounters, EventInfo, StackKind};
use crate::perfdata::{Host, Reader, WriteOptions, Writer};

use crate::craft::*;
use crate::reading::{perf, read, read_bytes, saved};
use crate::scene;
use crate::support::{installed, privileged, succeed};

#[test]
fn perf_and_tracer_read_the_host_the_clock_and_the_counters_layout() {
    if !installed(&["perf"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let event = Arc::new(EventInfo {
        counters: Some(BranchCounters {
            events: vec!["r1".into(), "r2".into()],
            width: 3,
        }),
        ..EventInfo::clone(&scene::event(StackKind::Consecutive))
    });
    let mut options = WriteOptions {
        host: Host::current(),
        ..WriteOptions::default()
    };
    options.host.command_line = ["tracer", "run", "--", "é x"].map(Into::into).into();
    let host = options.host.clone();
    let clock = host.clock.unwrap();
    let age = SystemTime::now().duration_since(clock.time_of_day(clock.timestamp).unwrap());
    assert!(age.unwrap() < Duration::from_secs(600));

    for name in ["finished", "pipe", "killed"] {
        let path = folder.path().join(name);
        let start = match name {
            "pipe" => Writer::pipe,
            _ => Writer::file,
        };
        let file = File::create(&path).unwrap();
        let mut writer = start(file, scene::attr(), event.clone(), options.clone()).unwrap();
        let mut expected = vec!["branch_counter_nr=2, branch_counter_width=3".to_owned()];
        if name == "killed" {
            writer.flush().unwrap();
        } else {
            writer.finish().unwrap();
            assert_eq!(Reader::open(&path).unwrap().host(), &host, "{name}");
            expected.extend([
                format!("hostname : {}", host.name.as_ref().unwrap()),
                format!("os release : {}", host.kernel_release.as_ref().unwrap()),
                format!("nrcpus online : {}", host.cpus.unwrap().online),
                format!("total memory : {} kB", host.memory_kib.unwrap()),
                format!("= {}.", clock.since_epoch.as_secs()),
                "cmdline : tracer run -- é x".into(),
                "clockid: monotonic (1)".into(),
            ]);
        }
        let header = perf("script --header", &path).stdout;
        for line in expected {
            assert!(header.contains(&line), "{name} lacks {line}: {header}");
        }
    }
}

#[test]
fn a_command_line_too_long_for_a_record_loses_only_its_end() {
    let (file, mut options) = (saved(&[]), WriteOptions::default());
    options.host.command_line = vec!["argument".into(); 20_000];
    let event = scene::event(StackKind::Consecutive);
    let writer = Writer::pipe(file.reopen().unwrap(), scene::attr(), event, options);
    writer.unwrap().finish().unwrap();
    let reader = Reader::open(file.path()).unwrap();
    let arguments = &reader.host().command_line;
    assert!(arguments.len() > 1000 && arguments[0] == "argument");
    assert_eq!(arguments.last().unwrap(), "...");
}

/// Tracing data that describes `sched:sched_switch` as tracepoint 47, after `padding` bytes of others.
fn tracing_data(padding: usize) -> Vec<u8> {
    let file = |text: &str| [&words(&[text.len() as u64]), text.as_bytes()].concat();
    let count = |count: u32| count.to_le_bytes().to_vec();
    let mut data = [
        b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0header_page\0".to_vec(),
        file("page"),
        b"header_event\0".to_vec(),
        file("event"),
        count(0),
        count(1),
        b"sched\0".to_vec(),
        count(2),
        file(&format!("name: other\nID: 4\n{}", " ".repeat(padding))),
        file("name: sched_switch\nID: 47\nformat:\n"),
    ]
    .concat();
    data.resize(data.len().next_multiple_of(8), 0);
    data
}

#[test]
fn a_tracepoint_is_named_from_wherever_the_recording_has_its_name() {
    let len = |data: &[u8]| (data.len() as u32).to_le_bytes();
    let (short, long) = (tracing_data(0), tracing_data(600_000));
    let inside = [&len(&short)[..], &short].concat();
    let old_entry = [&words(&[47])[..], b"sched:sched_switch\0\0\0\0\0\0"].concat();
    let attr = RawAttr::new(128, IP_TID_TIME).with(0, &[2]).word(8, 47);
    for naming in [
        [record(TRACING_DATA, 0, &len(&long)), long].concat(),
        record(TRACING_DATA, 0, &inside),
        record(32777, 0, &inside),
        record(65, 0, &old_entry),
        feature(1, &short),
        feature(
            129,
            b"a\0b\0event_type_info\0cs,1,3\nsched:sched_switch,2,47\0",
        ),
    ] {
        let contents = read_bytes(&pipe(&attr, &[naming, sample(&[1, TASK, 1])])).unwrap();
        let names = Vec::from_iter(contents.samples().map(|it| it.event.name.as_str()));
        assert_eq!(names, ["sched:sched_switch"]);
        assert!(contents.notices.is_empty(), "{:?}", contents.notices);
    }
}

#[test]
fn perfs_tracing_data_alone_names_its_tracepoints() {
    if !installed(&["perf"]) || !privileged() {
        return;
    }
    const NAME: &str = "sched:sched_process_exit";
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe");
    let mut record = Command::new("perf");
    record.args([
        "record",
        "-N",
        "--no-bpf-event",
        "-e",
        NAME,
        "-o",
        "-",
        "true",
    ]);
    succeed(record.stdout(File::create(&path).unwrap()));
    let name = || {
        read(&path)
            .unwrap()
            .samples()
            .next()
            .unwrap()
            .event
            .name
            .clone()
    };
    assert_eq!(name(), NAME);

    // Older versions of perf wrote neither features nor updates to a pipe.
    let (mut bytes, mut at) = (fs::read(&path).unwrap(), 16);
    while bytes[at] != TRACING_DATA as u8 {
        if [FEATURE, EVENT_UPDATE].contains(&bytes[at].into()) {
            bytes[at] = 200;
        }
        at += usize::from(u16::from_le_bytes([bytes[at + 6], bytes[at + 7]]));
    }
    let updates =
        Vec::from_iter((at..bytes.len()).filter(|&it| bytes[it..].starts_with(NAME.as_bytes())));
    for name_at in updates {
        bytes[name_at - 24] = 200;
    }
    fs::write(&path, bytes).unwrap();
    assert_eq!(name(), NAME);
}
