//! What tracer writes, it reads back: whole, in pipe mode, after a kill and from an old file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use tracer::abi::attr::{Attr, SampleType};
use tracer::model::*;
use tracer::perfdata::Writer;

use crate::scene::{self, TASK};
use crate::{Contents, read};

fn rich_event() -> Arc<EventInfo> {
    Arc::new(EventInfo {
        name: "cpu/event=0x3c,name=\"é\"/u".into(),
        arch: Arch::X86_64,
        source: Some(Source::Lookahead),
        stack: StackKind::Filtered,
        counters: Some(BranchCounters {
            events: vec!["branch-misses".into(), "r1c4".into()],
            width: 3,
        }),
    })
}

fn rich_attr() -> Attr {
    use SampleType as S;
    Attr {
        sample_type: scene::attr().sample_type
            | S::CALLCHAIN
            | S::REGS_USER
            | S::STACK_USER
            | S::REGS_INTR,
        sample_regs_user: 0b111,
        sample_regs_intr: 1 | 1 << 24 | 1 << 40,
        sample_simd_regs_enabled: 1,
        sample_simd_vec_reg_intr: 0b101,
        sample_simd_pred_reg_intr: 0b10,
        ..scene::attr()
    }
}

/// A stream with every kind of event and every field, made from a source of numbers.
fn stream(len: u64, mut number: impl FnMut() -> u64) -> Vec<Event> {
    let event = rich_event();
    let child = Task {
        pid: Pid(41),
        tid: Tid(42),
    };
    let make = |index: u64| {
        let time = Timestamp(index + 1);
        let mut numbers = |count: u64| Vec::from_iter((0..count).map(|_| number()));
        let [a, b] = numbers(2)[..] else {
            unreachable!()
        };
        let mapping = Mapping {
            time,
            task: TASK,
            mode: Mode::User,
            range: RuntimeAddr(a.min(b))..RuntimeAddr(a.max(b)),
            offset: FileOffset(a),
            executable: true,
            path: format!("/opt/ünï {}", "x".repeat(a as usize % 9)).into(),
            build_id: None,
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        };
        let inode = Some(Inode {
            major: 8,
            minor: 1,
            number: a | 1,
            generation: b,
        });
        let loss = |count, cause| Event::Loss(Loss { time, count, cause });
        match index % 12 {
            0 => Event::Name(TaskName {
                time,
                task: TASK,
                name: "8 bytes!".into(),
                by_exec: a % 2 == 0,
            }),
            1 => Event::Mapping(Mapping {
                build_id: BuildId::new(&[0xab; 20][..8 + a as usize % 13]),
                ..mapping
            }),
            2 => Event::Mapping(Mapping {
                inode,
                executable: false,
                path: "/data".into(),
                ..mapping
            }),
            3 => Event::Fork {
                time,
                parent: TASK,
                child,
            },
            4 => Event::Exit { time, task: child },
            5 => loss(a, LossCause::Samples),
            6 => loss(b, LossCause::Sideband),
            7 => loss(1, LossCause::Throttled),
            _ => {
                let modes = [
                    Mode::User,
                    Mode::Kernel,
                    Mode::Hypervisor,
                    Mode::GuestUser,
                    Mode::GuestKernel,
                ];
                let branch = |n: u64| Branch {
                    from: RuntimeAddr(n | 1),
                    to: RuntimeAddr(!n),
                    flags: BranchFlags(n),
                };
                let branches = numbers(a % 6).into_iter().map(branch).collect();
                Event::Sample(Sample {
                    mode: Some(modes[b as usize % 5]),
                    exact_ip: a % 2 == 0,
                    branch_counters: numbers(a % 6),
                    call_chain: numbers(b % 4)
                        .into_iter()
                        .map(|n| RuntimeAddr(n.rotate_right(1) & !(1 << 20)))
                        .collect(),
                    user_stack: numbers(b % 11).into_iter().map(|n| n as u8).collect(),
                    user_regs: (b % 3 != 0).then(|| Registers {
                        abi: 2,
                        mask: 0b111,
                        values: numbers(3),
                        ..Registers::default()
                    }),
                    regs: Some(Registers {
                        abi: 6,
                        mask: rich_attr().sample_regs_intr,
                        values: numbers(3),
                        vectors: VectorRegisters {
                            mask: 0b101,
                            words: 4,
                            values: numbers(8),
                        },
                        opmasks: VectorRegisters {
                            mask: 0b10,
                            words: 1,
                            values: numbers(1),
                        },
                    }),
                    ..scene::sample(&event, time.0, RuntimeAddr(a), branches)
                })
            }
        }
    };
    (0..len).map(make).collect()
}

fn random_stream(len: u64, seed: u64) -> Vec<Event> {
    let mut random = Rng::with_seed(seed);
    stream(len, || random.u64(..))
}

#[track_caller]
fn assert_same(found: &Contents, expected: &[Event]) {
    assert_eq!(found.events.len(), expected.len());
    for (found, expected) in found.events.iter().zip(expected) {
        assert_eq!(format!("{found:?}"), format!("{expected:?}"));
    }
}

#[test]
fn every_field_survives_a_file_and_a_pipe() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (seed, start) in [
        (1, Writer::file as fn(File, _, _, _) -> _),
        (2, Writer::pipe),
    ] {
        let events = random_stream(3000, seed);
        let mut writer = start(
            File::create(&file).unwrap(),
            rich_attr(),
            rich_event(),
            Default::default(),
        )
        .unwrap();
        events.iter().for_each(|event| writer.event(event).unwrap());
        writer.finish().unwrap();
        let contents = read(file.path()).unwrap();
        assert_same(&contents, &events);
        assert_eq!(contents.notices, [""; 0]);
    }
}

#[test]
fn a_file_that_was_never_finished_has_all_that_was_flushed() {
    let (file, events) = (
        tempfile::NamedTempFile::new().unwrap(),
        random_stream(60, 3),
    );
    let mut writer = Writer::file(
        File::create(&file).unwrap(),
        rich_attr(),
        rich_event(),
        Default::default(),
    )
    .unwrap();
    assert_same(&read(file.path()).unwrap(), &[]);
    for (index, event) in events.iter().enumerate() {
        writer.event(event).unwrap();
        writer.flush().unwrap();
        let contents = read(file.path()).unwrap();
        assert_same(&contents, &events[..=index]);
        assert!(
            contents.notices[0].contains("killed"),
            "{:?}",
            contents.notices
        );
    }
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records_and_a_warning() {
    let (file, events) = (
        tempfile::NamedTempFile::new().unwrap(),
        random_stream(12, 4),
    );
    scene::write(file.path(), rich_attr(), &rich_event(), &events);
    let mut counts = Vec::new();
    for len in (0..file.as_file().metadata().unwrap().len()).rev() {
        file.as_file().set_len(len).unwrap();
        match read(file.path()) {
            Ok(contents) => {
                assert_same(&contents, &events[..contents.events.len()]);
                assert!(
                    contents.notices[0].contains("cut short"),
                    "{len}: {:?}",
                    contents.notices
                );
                counts.push(contents.events.len());
            }
            Err(error) => assert!(len < 304, "{len} bytes hold a whole header: {error:#}"),
        }
    }
    counts.dedup();
    assert!(counts.into_iter().eq((0..=12).rev()));
}

#[test]
fn a_stack_too_long_for_a_record_loses_its_far_end() {
    let (file, mut events) = (tempfile::NamedTempFile::new().unwrap(), random_stream(9, 5));
    let Some(Event::Sample(sample)) = events.last_mut() else {
        unreachable!()
    };
    sample.user_stack = (0..70_000).map(|n| (n % 251) as u8).collect();
    let sample = sample.clone();
    scene::write(file.path(), rich_attr(), &rich_event(), &events);
    let contents = read(file.path()).unwrap();
    let found = contents.samples().next().unwrap();
    assert!(found.user_stack.len() > 60_000 && sample.user_stack.starts_with(&found.user_stack));
    assert_eq!(found.regs, sample.regs);
}

/// `version-1.data` came from the first release's writer. It must never be made again: the point
/// is that later readers still understand it.
#[test]
fn the_first_version_of_the_format_is_still_read() {
    let mut counter = 0;
    let events = stream(12, || {
        counter += 1;
        counter * 0x0101_0101
    });
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/version-1.data");
    assert_same(&read(&golden).unwrap(), &events);
}
