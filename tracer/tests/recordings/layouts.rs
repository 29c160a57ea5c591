//! Records built byte by byte: the layouts that no recording at hand, or no kernel, has.

use tracer::model::{Arch, Event, Registers, Source, StackKind};

use crate::craft::*;
use crate::read_bytes;

/// Each register's name, DWARF number and value.
fn listed(registers: &Option<Registers>) -> Vec<String> {
    let all = registers.as_ref().unwrap().iter(Arch::X86_64);
    all.map(|(it, value)| format!("{} {:?} {value}", it.name, it.dwarf))
        .collect()
}

fn simd_attr(mask: u64) -> RawAttr {
    RawAttr::new(176, IP_TID_TIME | REGS_USER | REGS_INTR)
        .word(80, 1 << 39)
        .word(96, mask)
        .with(144, &[1, 0, 1, 0, 8, 0])
        .with(152, &[0b1000_0010, 0, 0, 0, 1, 0, 0, 0])
        .word(160, 1 << 17 | 1)
        .word(168, 0b1110)
}

#[test]
fn the_simd_layout_gives_apx_ssp_vectors_and_opmasks() {
    let fields = [
        &[0x1000, TASK, 5][..],
        // User: R31, then two of the three YMM registers that were asked for, and K0.
        &[6, 0x31, 2, 4, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 0xf0],
        // At the interrupt: AX, R16, R24 and SSP, then ZMM0, ZMM17, K1 and K7.
        &[6, 0xa, 0x16, 0x24, 0x55b, 2, 8, 2, 1],
        &[1, 0, 0, 0, 0, 0, 0, 2, 3, 0, 0, 0, 0, 0, 0, 4, 0xf1, 0xf7],
    ];
    let attr = simd_attr(1 | 1 << 24 | 1 << 32 | 1 << 40);
    let contents = read_bytes(&pipe(&attr, &[sample(&fields.concat())])).unwrap();
    let sample = contents.samples().next().unwrap();
    let zmm = |high: u64, low: u64| format!("0x{high:016x}{}{low:016x}", "0".repeat(96));
    let expected = [
        "ax Some(0) 0xa",
        "r16 Some(130) 0x16",
        "r24 Some(138) 0x24",
        "ssp None 0x55b",
        &format!("zmm0 Some(17) {}", zmm(2, 1)),
        &format!("zmm17 Some(68) {}", zmm(4, 3)),
        "k1 Some(119) 0xf1",
        "k7 Some(125) 0xf7",
    ];
    assert_eq!(listed(&sample.regs), expected);
    let ymm = |n: u64| format!("0x{:016x}{:016x}{:016x}{n:016x}", n + 3, n + 2, n + 1);
    let expected = [
        "r31 Some(145) 0x31",
        &format!("ymm1 Some(18) {}", ymm(1)),
        &format!("ymm2 Some(19) {}", ymm(5)),
        "k0 Some(118) 0xf0",
    ];
    assert_eq!(listed(&sample.user_regs), expected);
}

#[test]
fn each_samples_abi_says_whether_a_bit_is_xmm0_or_r24() {
    let samples = [
        sample(&[0x1000, TASK, 5, 0, 6, 1, 2, 0, 0, 0, 0]),
        sample(&[0x1000, TASK, 6, 0, 2, 1, 2]),
        sample(&[0x1000, TASK, 7, 0, 0]),
    ];
    let contents = read_bytes(&pipe(&simd_attr(3 << 32), &samples)).unwrap();
    let samples: Vec<_> = contents.samples().collect();
    assert_eq!(
        listed(&samples[0].regs),
        ["r24 Some(138) 0x1", "r25 Some(139) 0x2"]
    );
    assert_eq!(
        listed(&samples[1].regs),
        ["xmm0 Some(17) 0x00000000000000020000000000000001"]
    );
    assert_eq!((&samples[2].regs, &samples[2].user_regs), (&None, &None));
}

#[test]
fn counters_are_named_by_the_group_and_stay_with_their_entries() {
    let fields = IP_TID_TIME | IDENTIFIER | BRANCH_STACK | REGS_INTR;
    let attr = |config, branches| {
        RawAttr::new(136, fields)
            .word(8, config)
            .word(72, branches)
            .word(96, 1)
    };
    let (any, counted) = (1 << 3, 1 << 19);
    let one = 1u32.to_le_bytes().to_vec();
    let records = [
        attr(5, counted).record(2),
        attr(3, counted).record(3),
        feature(
            17,
            &[one.clone(), string("group"), words(&[3 << 32])].concat(),
        ),
        feature(
            28,
            &[one, string("branch_counter_width"), string("2")].concat(),
        ),
        // The entry in the middle is null.
        sample(&[
            1, 0x1000, TASK, 5, 3, 1, 2, 0, 0, 0, 0, 3, 4, 0, 0b1101, 0b1010, 0b0010, 2, 0xa,
        ]),
    ];
    let contents = read_bytes(&pipe(&attr(0, any), &records)).unwrap();
    let sample = contents.samples().next().unwrap();
    let layout = sample.event.counters.as_ref().unwrap();
    let decoded = sample
        .branch_counters
        .iter()
        .flat_map(|&word| layout.decode(word));
    let decoded: Vec<_> = decoded
        .map(|(name, it)| (name, it.count, it.saturated))
        .collect();
    let (misses, cache) = ("branch-misses", "cache-misses");
    assert_eq!(
        decoded,
        [
            (misses, 1, false),
            (cache, 3, true),
            (misses, 2, false),
            (cache, 0, false)
        ]
    );
    assert_eq!(listed(&sample.regs), ["ax Some(0) 0xa"]);
}

#[test]
fn both_layouts_of_counter_values_are_passed_over() {
    let layouts: [(u64, &[u64]); 2] = [(0b1_0111, &[9; 5]), (0b1_1101, &[2, 9, 9, 9, 9, 9, 9, 9])];
    for (format, values) in layouts {
        let attr = RawAttr::new(128, IP_TID_TIME | READ | CALLCHAIN).word(32, format);
        let fields = [&[0x1000, TASK, 5], values, &[2, -512i64 as u64, 0x77]].concat();
        let contents = read_bytes(&file(&attr, &[sample(&fields)])).unwrap();
        let chain = &contents.samples().next().unwrap().call_chain;
        assert_eq!(Vec::from_iter(chain.iter().map(|addr| addr.0)), [0x77]);
    }
}

#[test]
fn what_a_newer_perf_adds_is_passed_over_quietly() {
    let attr = RawAttr::new(256, IP_TID_TIME | BRANCH_STACK | 1 << 40)
        .word(72, 1 << 3 | 1 << 50)
        .word(248, 1);
    let records = [
        record(55, 0, &[1; 13]),
        record(200, 0, &[1; 3]),
        feature(99, &[1; 24]),
        sample(&[
            0x1000,
            TASK,
            5,
            1,
            0x10,
            0x20,
            0xffff_fffe_0000_0001,
            0xdead,
        ]),
    ];
    for bytes in [file(&attr, &records), pipe(&attr, &records)] {
        let contents = read_bytes(&bytes).unwrap();
        let [Event::Sample(sample)] = &contents.events[..] else {
            panic!("{:?}", contents.events)
        };
        let flags = sample.branches[0].flags;
        assert_eq!(
            (flags.mispredicted(), flags.kind(), flags.cycles()),
            (Some(true), None, None)
        );
        assert_eq!(contents.notices, [""; 0]);
    }
}

#[test]
fn perfs_branch_filter_says_how_to_read_a_stack() {
    use StackKind::*;
    for (wanted, expected) in [
        (0, Consecutive),
        (0b1001, Consecutive),
        (1 << 4 | 1, Filtered),
        (1 << 11 | 1, CallStack),
    ] {
        let attr = RawAttr::new(80, IP_TID_TIME | BRANCH_STACK).word(72, wanted);
        let contents = read_bytes(&file(&attr, &[sample(&[1, TASK, 5, 0])])).unwrap();
        let event = &contents.samples().next().unwrap().event;
        assert_eq!(
            (event.stack, event.source),
            (expected, Some(Source::Hardware))
        );
    }
}

#[test]
fn records_may_span_compressed_records_of_either_kind() {
    let attr = RawAttr::new(64, IP_TID_TIME);
    let stream: Vec<_> = (1..=20_000)
        .flat_map(|time| sample(&[time * 7, TASK, time]))
        .collect();
    for (kind, piece) in [(COMPRESSED, 101), (COMPRESSED2, 60_000)] {
        let contents = read_bytes(&file(&attr, &compressed(kind, &stream[..], piece))).unwrap();
        let ips = contents.samples().map(|sample| sample.ip.unwrap().0);
        assert!(ips.eq((1..=20_000).map(|time| time * 7)));
        assert_eq!(contents.notices, [""; 0]);
    }
}

#[test]
fn raw_trace_data_is_skipped_with_a_notice() {
    let trace = [
        record(AUXTRACE, 0, &words(&[300_000, 0, 0, 0, 0])),
        vec![9; 300_000],
    ]
    .concat();
    let records = [sample(&[1, TASK, 1]), trace, sample(&[2, TASK, 2])];
    let contents = read_bytes(&file(&RawAttr::new(128, IP_TID_TIME), &records)).unwrap();
    assert_eq!(contents.samples().count(), 2);
    assert!(matches!(&contents.notices[..], [notice] if notice.contains("perf inject")));
}

#[test]
fn buffers_that_are_emptied_in_turn_come_out_in_time_order() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let (mut records, mut buffers, mut now) = (Vec::new(), vec![Vec::new(); 4], 0);
        for _ in 0..30 {
            for cpu in 0..buffers.len() {
                // The other CPUs run on while one buffer is emptied.
                for _ in 0..random.usize(..10) {
                    now += 1;
                    buffers[random.usize(..4)].push(match random.u8(..5) {
                        0 => record(COMM, 0, &words(&[TASK, 0x61, TASK, now])),
                        _ => sample(&[1, TASK, now]),
                    });
                }
                records.append(&mut buffers[cpu]);
            }
            records.push(round());
        }
        records.extend(buffers.concat());
        let contents = read_bytes(&pipe(&RawAttr::new(128, IP_TID_TIME), &records)).unwrap();
        assert!(
            contents
                .events
                .iter()
                .map(|event| event.time().0)
                .eq(1..=now)
        );
    }
}

#[test]
fn a_leaders_sample_gives_one_for_each_member_that_has_counted() {
    let attr = |config, period| {
        RawAttr::new(128, IP_TID_TIME | IDENTIFIER | READ | BRANCH_STACK)
            .word(8, config)
            .word(16, period)
            .word(32, 0b1100)
    };
    let read = |time, cycles, misses| {
        sample(&[
            1, 0x1000, TASK, time, 2, cycles, 1, misses, 2, 1, 0x10, 0x20, 0,
        ])
    };
    let records = [
        attr(5, 0).record(2),
        read(1, 100, 3),
        read(2, 210, 3),
        read(3, 300, 10),
    ];
    let contents = read_bytes(&pipe(&attr(0, 100), &records)).unwrap();
    let found = contents.samples().map(|it| {
        assert_eq!(it.event.source.is_some(), !it.branches.is_empty());
        (&*it.event.name, it.period.unwrap(), it.branches.len())
    });
    let expected = [
        ("cycles", 100, 1),
        ("branch-misses", 3, 0),
        ("cycles", 110, 1),
        ("cycles", 90, 1),
        ("branch-misses", 7, 0),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn tracing_data_is_passed_over_whether_it_follows_its_record_or_is_inside() {
    let after = [record(TRACING_DATA, 0, &words(&[64])), vec![0; 64]].concat();
    let inside = record(
        TRACING_DATA,
        0,
        &[&64u32.to_le_bytes()[..], &[0; 64]].concat(),
    );
    let records = [after, sample(&[1, TASK, 1]), inside, sample(&[2, TASK, 2])];
    let contents = read_bytes(&pipe(&RawAttr::new(128, IP_TID_TIME), &records)).unwrap();
    assert_eq!((contents.samples().count(), contents.notices.len()), (2, 0));
}

#[test]
fn arm64_registers_have_their_own_names() {
    let attr = RawAttr::new(128, IP_TID_TIME | REGS_USER).word(80, 0b1111 << 29 | 1 << 46 | 1);
    let records = [
        feature(6, &string("aarch64")),
        sample(&[1, TASK, 1, 2, 1, 2, 3, 4, 5, 6]),
    ];
    let contents = read_bytes(&pipe(&attr, &records)).unwrap();
    let sample = contents.samples().next().unwrap();
    let all = sample.user_regs.as_ref().unwrap().iter(sample.event.arch);
    let found = all.map(|(it, value)| format!("{} {} {value}", it.name, it.dwarf.unwrap()));
    let expected = [
        "x0 0 0x1",
        "x29 29 0x2",
        "lr 30 0x3",
        "sp 31 0x4",
        "pc 32 0x5",
        "vg 46 0x6",
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn the_parts_of_a_folder_come_out_in_time_order() {
    let folder = tempfile::tempdir().unwrap();
    let header = file(&RawAttr::new(128, IP_TID_TIME), &[sample(&[1, TASK, 1])]);
    std::fs::write(folder.path().join("data"), header).unwrap();
    // Together these are more than the sorter holds, so it takes interleaving.
    for part in 0..3 {
        let times = (2..1800).filter(|time| time % 3 == part);
        let padded = |time| {
            record(
                SAMPLE,
                2,
                &[words(&[1, TASK, time]), vec![0; 40_000]].concat(),
            )
        };
        let records = Vec::from_iter(times.map(padded)).concat();
        std::fs::write(folder.path().join(format!("data.{part}")), records).unwrap();
    }
    let contents = crate::read(folder.path()).unwrap();
    assert!(contents.samples().map(|it| it.time.unwrap().0).eq(1..1800));
    assert_eq!(contents.notices, [""; 0]);
}
