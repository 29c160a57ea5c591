//! Call stacks of samples that no machine here can take.

use std::process::Command;
use std::sync::Arc;

use object::{Object, ObjectSection};
use tempfile::tempdir;
use tracer_common::record::{GoStacks, Header};

use crate::abi::attr::{Attr, SampleType};
use crate::binary::Search;
use crate::capture::RingDecoder;
use crate::model::*;
use crate::refine::Refiner;
use crate::short_frames::{STACKS, below};
use crate::support::{compile, installed, succeed};
use crate::world::*;

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn apx_and_vector_registers_are_used_if_sampled_and_named_if_not() {
    let folder = tempdir().unwrap();
    let program = compile(
        "gcc -nostdlib -static",
        "kept_in_registers.S",
        folder.path().join("kept"),
    );
    let returned = address_of(&program, "returned");
    let unwound = |function, abi, extra: u64| {
        let ip = address_of(&program, function);
        let mut values = vec![0x7000, ip.0];
        values.resize(2 + extra.count_ones() as usize, returned.0);
        let mut event = Event::Sample(Sample {
            user_regs: Some(Registers {
                abi,
                mask: 3 << 7 | extra,
                values,
                ..Registers::default()
            }),
            user_stack: vec![0; 64],
            ..sample(PID, &[])
        });
        let symbolizer = observing(Search::default(), [whole_file(&program)]);
        let mut refiner = Refiner::new(symbolizer, Selection::default());
        refiner.refine(&mut event);
        let Event::Sample(sample) = event else {
            unreachable!()
        };
        (
            sample.call_chain[1..].to_vec(),
            refiner.symbolizer().take_notices().concat(),
        )
    };
    let (legacy, simd) = (Registers::ABI_64, Registers::ABI_64 | Registers::ABI_SIMD);
    assert_eq!(
        unwound("in_r24", simd, 1 << 32),
        (vec![returned], String::new())
    );
    assert_eq!(
        unwound("in_xmm3", legacy, 3 << 38),
        (vec![returned], String::new())
    );
    // The same mask bits, which in the other layout are other registers.
    for (function, abi, mask, name) in [
        ("in_r24", legacy, 3 << 32, "r24"),
        ("in_xmm3", simd, 3 << 38, "xmm3"),
    ] {
        let (callers, notices) = unwound(function, abi, mask);
        assert_eq!(callers, [CUT]);
        assert!(
            notices.contains(&format!("needs register {name},")),
            "{notices}"
        );
    }
}

/// The emulated program samples itself, and each sample becomes the record that eBPF would send.
#[test]
fn arm64_samples_from_an_emulator() {
    if !installed(&["aarch64-linux-gnu-gcc", "qemu-aarch64"]) {
        return;
    }
    let folder = tempdir().unwrap();
    for flags in ["-O0", "-O2", "-O2 -mbranch-protection=pac-ret"] {
        let compiler = format!("aarch64-linux-gnu-gcc {flags} -static -DSELF_SAMPLING");
        let app = compile(&compiler, "short_frames.c", folder.path().join("app"));
        let mut emulator = Command::new("qemu-aarch64");
        let samples = emulator.arg("-singlestep").arg(&app).output().unwrap();
        assert!(samples.status.success(), "{}", samples.status);
        let mapping = Mapping {
            range: RuntimeAddr(0x40_0000)..RuntimeAddr(0x80_0000),
            ..whole_file(&app)
        };
        let mut refiner = Refiner::new(
            observing(Default::default(), [mapping]),
            Selection::default(),
        );
        let event = EventInfo {
            arch: Arch::Arm64,
            ..EventInfo::clone(&crate::world::sample(PID, &[]).event)
        };
        let mut decoder = RingDecoder::new(
            Attr {
                sample_type: SampleType::CALLCHAIN,
                ..Attr::default()
            },
            Arc::new(event),
            32,
        );
        let mut stacks = Vec::new();
        for written in samples.stdout.chunks_exact(34 * 8 + 512) {
            let (registers, stack) = written.split_at(34 * 8);
            let mut header = Header::default();
            (header.pid, header.tid) = (PID.0 as u32, PID.0 as u32);
            header.flags = Header::USER_MODE | Header::USER_REGS;
            let record = [
                bytemuck::bytes_of(&header),
                registers,
                &[0; size_of::<GoStacks>()],
            ];
            let mut sample = decoder.decode(&record.concat()).unwrap();
            let sp = bytemuck::pod_read_unaligned(&registers[31 * 8..][..8]);
            sample
                .stack_copy
                .as_mut()
                .unwrap()
                .pieces
                .push((sp, stack.to_vec()));
            let mut event = Event::Sample(sample);
            refiner.refine(&mut event);
            let (Event::Sample(sample), symbolizer) = (&event, refiner.symbolizer()) else {
                unreachable!()
            };
            let name = |place: crate::process::Place| {
                Some(
                    symbolizer
                        .binary(place.binary)
                        .symbol(place.offset)
                        .ok()?
                        .name
                        .clone(),
                )
            };
            stacks.push(Vec::from_iter(symbolizer.space(sample).frames(sample).map(
                |(_, within)| {
                    symbolizer
                        .space(sample)
                        .locate(within)
                        .ok()
                        .and_then(name)
                        .unwrap_or_default()
                },
            )));
        }
        let stacks = stacks
            .iter()
            .map(|it| it.iter().map(String::as_str).collect());
        assert_eq!(
            below("main", stacks, &["leaf", "roomy", "middle", "outer"]),
            STACKS.map(str::to_owned).into(),
            "{flags}"
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn damaged_unwind_tables_end_the_stack() {
    let folder = tempdir().unwrap();
    let original = compile("gcc -O2 -DODD_FRAME", "deep.c", folder.path().join("deep"));
    let (bytes, mut random) = (
        std::fs::read(&original).unwrap(),
        fastrand::Rng::with_seed(4),
    );
    let functions = ["spin", "between", "handler", "main"].map(|it| address_of(&original, it).0);
    let file = object::File::parse(&*bytes).unwrap();
    let tables = [".eh_frame", ".eh_frame_hdr"].map(|it| file.section_by_name(it)?.file_range());
    let (path, mut longest) = (folder.path().join("damaged"), 0);
    for _ in 0..400 {
        let mut damaged = bytes.clone();
        for (start, size) in (0..random.u8(1..12))
            .flat_map(|_| tables)
            .flatten()
            .step_by(3)
        {
            damaged[(start + random.u64(..size)) as usize] = random.u8(..);
        }
        std::fs::write(&path, damaged).unwrap();
        let symbolizer = observing(Search::default(), [whole_file(&path)]);
        let mut refiner = Refiner::new(symbolizer, Selection::default());
        for _ in 0..20 {
            // Every word of the stack is code or an address of the stack, so that walks go on.
            let mut word = || match random.u8(..4) {
                0 => 0x7000 + 8 * random.u64(..64),
                _ => functions[random.usize(..4)] + random.u64(..24),
            };
            let mut values = Vec::from_iter((0..20).map(|_| word()));
            (values[7], values[8]) = (0x7000, functions[0]);
            let (abi, mask) = (Registers::ABI_64, 0xff0fff);
            let mut event = Event::Sample(Sample {
                user_regs: Some(Registers {
                    abi,
                    mask,
                    values,
                    ..Registers::default()
                }),
                user_stack: (0..64).flat_map(|_| word().to_le_bytes()).collect(),
                ..sample(PID, &[])
            });
            refiner.refine(&mut event);
            let Event::Sample(Sample { call_chain, .. }) = event else {
                unreachable!()
            };
            assert!((1..=1025).contains(&call_chain.len()));
            longest = longest.max(call_chain.len());
        }
    }
    assert!(longest > 4, "no walk got far");
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_table_that_would_take_for_ever_is_passed_over() {
    // One enormous common part, which each of the entries refers to.
    let common = [
        &[0xff; 4][..],
        b"\x01z",
        &[b'S'; 400_000],
        b"\0\x01\x78\x10\0",
    ]
    .concat();
    let entry = [20, 0, 1, 0, 1, 0].map(u32::to_le_bytes).concat();
    let table = [
        &(common.len() as u32).to_le_bytes()[..],
        &common,
        &entry.repeat(100_000),
    ]
    .concat();
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("table"), table).unwrap();
    let app = compile(
        "gcc -O2 -fno-asynchronous-unwind-tables",
        "deep.c",
        folder.path().join("app"),
    );
    let mut objcopy = Command::new("objcopy");
    succeed(
        objcopy
            .args(["--add-section=.debug_frame=table", "app"])
            .current_dir(&folder),
    );
    let symbolizer = observing(Search::default(), [whole_file(&app)]);
    let place = symbolizer
        .space(&sample(PID, &[]))
        .locate(address_of(&app, "compare"))
        .unwrap();
    assert!(!crate::unwind::has_rule(&symbolizer, place));
}
