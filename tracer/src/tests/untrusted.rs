//! Each parser of untrusted input, on valid input that has been damaged at random.
//!
//! `tracer/fuzz` starts from the seeds that these tests leave in `target/tmp/seeds`.

use std::{fs, panic};

use fastrand::Rng;

use crate::craft::*;
use crate::fuzz::{elf_file, event_spec, jitdump, perf_data, perf_map, perf_record, ring_record};

fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let at = random.usize(..bytes.len());
    let other = random.usize(..bytes.len());
    match random.u8(..8) {
        0..3 => bytes[at] = random.u8(..),
        3 => bytes[at] = bytes[other],
        4 => bytes.truncate(at.max(other) + 1),
        5 => {
            let piece = Vec::from_iter(bytes[other..].iter().copied().take(random.usize(..9)));
            bytes.splice(at..at, piece);
        }
        _ => {
            let word = random.choice([0, 1, 1 << 32, 1 << 63, u64::MAX - 7, u64::MAX]);
            let word = word.unwrap().to_le_bytes();
            let room = bytes[at & !7..].iter_mut();
            room.zip(word).for_each(|(old, new)| *old = new);
        }
    }
}

/// Runs `check`, which says whether it accepted its input, on damaged copies of the seeds.
fn withstands(target: &str, check: fn(&[u8]) -> bool, rounds: usize, seeds: &[Vec<u8>]) {
    // The test binary is in `target/debug/deps`.
    let folder = std::env::current_exe().unwrap();
    let folder = folder
        .ancestors()
        .nth(3)
        .unwrap()
        .join("tmp/seeds")
        .join(target);
    fs::create_dir_all(&folder).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(folder.join(number.to_string()), seed).unwrap();
        assert!(check(seed), "seed {number} is not valid");
    }
    let (mut random, mut accepted) = (Rng::with_seed(7), 0);
    for seed in seeds.iter().cycle().take(rounds) {
        let mut bytes = seed.clone();
        (0..random.usize(1..4)).for_each(|_| damage(&mut bytes, &mut random));
        let outcome = panic::catch_unwind(|| check(&bytes));
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("on {}", bytes.escape_ascii())));
    }
    assert!(
        (rounds / 20..rounds).contains(&accepted),
        "{accepted} of {rounds} were accepted, so little was tested"
    );
}

/// An attr that asks for most of what a sample can hold, and a record of each kind for it.
fn rich_records() -> (RawAttr, Vec<Vec<u8>>) {
    let fields = READ | CALLCHAIN | BRANCH_STACK | REGS_USER | STACK_USER | REGS_INTR;
    let attr = RawAttr::new(176, IP_TID_TIME | fields)
        .word(32, 0b1100)
        .word(80, 0b1_1100_0000)
        .word(96, 1)
        .word(160, 1);
    let text = |text: &[u8; 8]| u64::from_le_bytes(*text);
    let side = |kind, misc, body: &[u64]| record(kind, misc, &words(&[body, &[TASK, 1]].concat()));
    let rich_sample = [
        &[0x1010, TASK, 2][..],
        &[2, 10, 1, 20, 2],
        &[2, 0x1010, 0x2020],
        &[
            3,
            0x1040,
            0x2000,
            5 << 20 | 0x21,
            0x1020,
            0x1030,
            1 << 20 | 2,
            0x2008,
            0x1018,
            1 << 24,
        ],
        &[2, 0x7000, 0x7000, 0x1010],
        &[16, 0x7010, 0x1020, 16],
        &[6, 0xa, 1, 2, 0, 0, 1, 2],
    ];
    let records = vec![
        side(COMM, 2, &[TASK, text(b"name\0\0\0\0")]),
        side(MMAP, 2, &[TASK, 0x1000, 0x1000, 0, text(b"/a/b\0\0\0\0")]),
        side(
            MMAP,
            1,
            &[u32::MAX.into(), 1 << 63, 0x1000, 0, text(b"[mod]\0\0\0")],
        ),
        side(
            MMAP2,
            2 | 1 << 14,
            &[
                TASK,
                0x2000,
                0x1000,
                0,
                4 | 9 << 32,
                0,
                0,
                5,
                text(b"/c\0\0\0\0\0\0"),
            ],
        ),
        side(FORK, 0, &[7 << 32 | 8, 7 << 32 | 8, 1]),
        side(LOST, 0, &[1, 3]),
        sample(&rich_sample.concat()),
        side(EXIT, 0, &[TASK, TASK, 3]),
    ];
    (attr, records)
}

#[test]
fn damaged_records() {
    let (attr, records) = rich_records();
    let seeds = records.iter().map(|record| [&attr.0[..], record].concat());
    withstands(
        "perf_record",
        perf_record::check,
        20_000,
        &Vec::from_iter(seeds),
    );
}

#[test]
fn damaged_recordings() {
    let (attr, records) = rich_records();
    let one = 1u32.to_le_bytes().to_vec();
    let described = [
        attr.record(2),
        feature(
            17,
            &[one.clone(), string("group"), words(&[2 << 32])].concat(),
        ),
        feature(
            28,
            &[one, string("branch_counter_width"), string("2")].concat(),
        ),
        record(EVENT_UPDATE, 0, &words(&[2, 1, 0x61])),
        record(BUILD_ID, 2, &[&[1; 28][..], b"/a/b\0\0\0\0"].concat()),
    ];
    let seeds = [
        include_bytes!("../../tests/recordings/version-1.data").to_vec(),
        pipe(&attr, &[&described[..], &records, &[round()]].concat()),
        file(&attr, &records),
        file(&attr, &compressed(COMPRESSED2, &records.concat()[..], 50)),
    ];
    withstands("perf_data", perf_data::check, 2000, &seeds);
}

#[test]
fn damaged_perf_maps() {
    let seeds = [
        "1000 20 LazyCompile:*f /a.js:1\n1010 8 é\x1b[2J\n",
        "\u{feff}0x10 0X8\t_ZN3geo4areaEii\r\nffffffffffffff00 ff _RNvCs1234_7mycrate3foo",
    ];
    withstands("perf_map", perf_map::check, 1000, &seeds.map(Vec::from));
}

#[test]
fn damaged_jitdumps() {
    let records = [
        words(&[1 << 32 | 0x4a69_5444, 62 << 32 | 40, 7 << 32, 1, 0]),
        words(&[56 << 32 | 2, 2, 0x1000, 1, 0x1000, 7, 0x0061_6161_6161_6161]),
        words(&[
            72 << 32,
            3,
            TASK,
            0x1000,
            0x1000,
            8,
            1,
            0x66,
            0xc390_9090_9090_9090,
        ]),
        words(&[64 << 32 | 1, 4, TASK, 0x2000, 0x1000, 0x2000, 8, 1]),
    ];
    withstands("jitdump", jitdump::check, 2000, &[records.concat()]);
}

#[test]
fn damaged_elf_files() {
    if !crate::support::installed(&["gcc", "objcopy", "xz"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let script = r#"gcc -g -nostdlib -static -Wl,-N,--no-warn-rwx-segments "$0" -o full
        strip full -o go
        objcopy --compress-debug-sections=zlib-gnu -R .gopclntab full zdebug
        objcopy --only-keep-debug -g full names && xz names
        objcopy -R .gopclntab --add-section .gnu_debugdata=names.xz go mini
        head -c 4096 /dev/zero | cat - go > inside"#;
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-ec", script])
        .arg(crate::support::source("go_table.S"));
    crate::support::succeed(shell.current_dir(&folder));
    let seeds =
        ["go", "zdebug", "mini", "inside"].map(|it| fs::read(folder.path().join(it)).unwrap());
    withstands("elf_file", elf_file::check, 3000, &seeds);
}

#[test]
fn damaged_ring_records() {
    use tracer_common::record::Header;
    let seed = |flags, branches: &[u8], words: usize| {
        let header = Header {
            flags,
            branches: 2,
            calls: 2,
            ..Header::default()
        };
        let masks = crate::craft::words(&[3 << 32 | 0xff0fff, 0xff0fff]);
        let rest = vec![1; 8 * words];
        [
            &masks,
            bytemuck::bytes_of(&header),
            branches,
            branches,
            &rest,
        ]
        .concat()
    };
    let all = Header::COUNTERS | Header::REGS | Header::USER_REGS | Header::XMM;
    let seeds = [
        seed(Header::USER_MODE, &[0o11, 4, 6, 1], 2),
        seed(all, &[0o112, 4, 5, 6, 1, 2, 1, 3], 110),
    ];
    withstands("ring_record", ring_record::check, 10_000, &seeds);
}

#[test]
fn damaged_event_specs() {
    let seeds = [
        "cycles:upp, L1-dcache-load-misses,r00c4:k",
        "cpu/event=0x1c4,umask=32,edge,ldlat=3/p,branch-brs",
        "cs,any_call,u,ax,r8,xmm0,dwarf,512,0-3,7",
    ];
    withstands(
        "event_spec",
        event_spec::check,
        10_000,
        &seeds.map(Vec::from),
    );
}
