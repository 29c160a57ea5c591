//! Address spaces and names as processes come and go.

use std::fs::File;
use std::sync::Arc;

use crate::binary::{Miss, Search};
use crate::model::*;
use crate::process::Symbolizer;

use crate::world::*;

const CHILD: Pid = Pid(5000);

fn at(symbolizer: &Symbolizer, pid: Pid, offset: u64) -> Result<(String, u64), Miss> {
    let place = symbolizer
        .space(&sample(pid, &[]))
        .locate(RuntimeAddr(BASE + offset))?;
    Ok((
        symbolizer.binary(place.binary).name().into(),
        place.offset.0,
    ))
}

fn fork(parent: Pid, child: Task) -> Event {
    Event::Fork {
        time: Timestamp(2),
        parent: Task::leader(parent),
        child,
    }
}

fn exit(task: Task) -> Event {
    Event::Exit {
        time: Timestamp(3),
        task,
    }
}

fn name(pid: Pid, name: &str, by_exec: bool) -> Event {
    Event::Name(TaskName {
        time: Timestamp(2),
        task: Task::leader(pid),
        name: name.into(),
        by_exec,
    })
}

fn churn(symbolizer: &mut Symbolizer) {
    for pid in (10_000..11_000).map(Pid) {
        symbolizer.observe(&fork(Pid(1), Task::leader(pid)));
        symbolizer.observe(&exit(Task::leader(pid)));
    }
}

#[test]
fn a_mapping_replaces_only_what_it_covers() {
    let mut symbolizer = observing(Search::default(), [named("/old")]);
    let part = |start, end| RuntimeAddr(BASE + start)..RuntimeAddr(BASE + end);
    symbolizer.observe(&Event::Mapping(Mapping {
        range: part(0x1000, 0x2000),
        offset: FileOffset(0x7000),
        ..named("/new")
    }));
    symbolizer.observe(&Event::Mapping(Mapping {
        range: part(0x3000, 0x4000),
        executable: false,
        ..named("/data")
    }));
    assert_eq!(at(&symbolizer, PID, 0xfff), Ok(("/old".into(), 0xfff)));
    assert_eq!(at(&symbolizer, PID, 0x1004), Ok(("/new".into(), 0x7004)));
    assert_eq!(at(&symbolizer, PID, 0x2000), Ok(("/old".into(), 0x2000)));
    assert_eq!(at(&symbolizer, PID, 0x3000), Err(Miss::Unmapped));
}

#[test]
fn fork_copies_exec_clears_and_a_reused_id_starts_afresh() {
    let mut symbolizer = observing(Search::default(), [named("/shell")]);
    symbolizer.observe(&name(PID, "shell", false));
    symbolizer.observe(&fork(PID, Task::leader(CHILD)));
    assert_eq!(at(&symbolizer, CHILD, 0), Ok(("/shell".into(), 0)));
    assert_eq!(symbolizer.comm(Task::leader(CHILD)), Some("shell"));

    symbolizer.observe(&name(CHILD, "ls", true));
    assert_eq!(at(&symbolizer, CHILD, 0), Err(Miss::Unmapped));
    symbolizer.observe(&Event::Mapping(Mapping {
        task: Task::leader(CHILD),
        ..named("/ls")
    }));
    assert_eq!(at(&symbolizer, PID, 0), Ok(("/shell".into(), 0)));

    symbolizer.observe(&exit(Task::leader(CHILD)));
    assert_eq!(at(&symbolizer, CHILD, 0), Ok(("/ls".into(), 0)));
    symbolizer.observe(&fork(PID, Task::leader(CHILD)));
    churn(&mut symbolizer);
    assert_eq!(at(&symbolizer, CHILD, 0), Ok(("/shell".into(), 0)));
}

#[test]
fn a_process_lasts_as_long_as_any_thread_and_one_of_them_may_exec() {
    let mut symbolizer = observing(Search::default(), [named("/server")]);
    symbolizer.observe(&fork(
        PID,
        Task {
            pid: PID,
            tid: Tid(4243),
        },
    ));
    symbolizer.observe(&exit(Task::leader(PID)));
    churn(&mut symbolizer);
    assert_eq!(at(&symbolizer, PID, 0), Ok(("/server".into(), 0)));

    // The thread takes over the leader's ID, and its own never exits.
    symbolizer.observe(&name(PID, "next", true));
    symbolizer.observe(&Event::Mapping(named("/next")));
    symbolizer.observe(&exit(Task::leader(PID)));
    churn(&mut symbolizer);
    assert_eq!(at(&symbolizer, PID, 0), Err(Miss::Unmapped));
}

#[test]
fn ended_processes_give_back_their_files() {
    let mut symbolizer = Symbolizer::new(Search::default());
    let mut files = Vec::new();
    for pid in (1000..2500).map(Pid) {
        let file = Arc::new(File::open("/proc/self/exe").unwrap());
        files.push(Arc::downgrade(&file));
        let task = Task::leader(pid);
        symbolizer.observe(&Event::Mapping(Mapping {
            task,
            origin: Origin::Opened(file),
            ..named("/conftest")
        }));
        symbolizer.observe(&exit(task));
    }
    assert!(files.iter().filter(|file| file.strong_count() > 0).count() < 350);
    assert!(symbolizer.binaries().count() < 350);
}

#[test]
fn one_build_is_one_binary_across_recordings() {
    let build = |path, start| Mapping {
        build_id: BuildId::new(b"one build"),
        range: RuntimeAddr(start)..RuntimeAddr(start + 0x1000),
        ..named(path)
    };
    let mut symbolizer = observing(Search::default(), [build("/a", 0x1000)]);
    let first = symbolizer
        .space(&sample(PID, &[]))
        .locate(RuntimeAddr(0x1010))
        .unwrap();
    symbolizer.start_recording(None);
    symbolizer.observe(&Event::Mapping(build("/b", 0x9000)));
    let space = symbolizer.space(&sample(PID, &[]));
    assert_eq!(space.locate(RuntimeAddr(0x9010)), Ok(first));
    assert_eq!(space.mapping(RuntimeAddr(0x9010)).unwrap().path(), "/b");
    assert_eq!(space.locate(RuntimeAddr(0x1010)), Err(Miss::Unmapped));
}
