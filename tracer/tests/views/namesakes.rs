//! Telling apart two builds, and three compilations by a JIT, of one function.

use std::fs;
use std::path::{Path, PathBuf};

use tracer::model::*;

use crate::fixtures::{Program, annotate};
use crate::scene;
use crate::support::{self, Finished, fail, succeed};

fn flat_report(recordings: &[&Path], options: &[&str]) -> Finished {
    let mut report = support::tracer();
    succeed(
        report
            .args(["report", "--by", "sample"])
            .args(options)
            .args(recordings),
    )
}

/// The addresses in a list of candidates that took no branches.
fn addresses(message: &str) -> Vec<&str> {
    let rows = message
        .lines()
        .skip(1)
        .filter(|it| !it.starts_with("tracer:"));
    rows.map(|row| row.split_whitespace().nth(1).unwrap())
        .collect()
}

#[test]
fn two_builds_at_one_address_are_told_apart_and_chosen() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [old, new] = [(0, "aaaa1111bbbb2222"), (1, "cccc3333dddd4444")].map(|(index, id)| {
        let (folder, compiler) = (
            folders[index].path(),
            format!("gcc -O2 -Wl,--build-id=0x{id}"),
        );
        let program = Program::build(&compiler, "area.c", folder);
        program.record(folder.join("data"), &vec![&["area"][..]; index + 1])
    });
    let of_both = |name: &str, options: &str| {
        let mut command = annotate(&old, name, options);
        command.arg("-i").arg(&new);
        command
    };
    let samples = |name: &str, options: &str| {
        succeed(of_both(name, options).arg("--json")).json_lines()[0]["samples"].clone()
    };
    let message = fail(&mut of_both("area", ""));
    let [hotter, colder] = addresses(&message)[..] else {
        panic!("{message}");
    };
    assert!(hotter.starts_with("program@cccc3333+0x"), "{message}");
    assert_eq!([samples(hotter, ""), samples(colder, "")], [2, 1]);
    assert_eq!(samples("area", "--dso program@AAAA"), 1);
    assert_eq!(samples("area+0x0 (program@cccc3333)", ""), 2);

    let table = flat_report(&[&old, &new], &[]).stdout;
    let binaries = table.lines().filter_map(|it| it.split_whitespace().last());
    assert!(
        binaries.eq(["Binary", "program@cccc3333", "program@aaaa1111"]),
        "{table}"
    );
    let rows = flat_report(&[&old, &new], &["--json", "--dso", "program@aaaa1111"]).json_lines();
    assert_eq!(rows.len(), 1);
    assert!(
        rows[0]["ip"]["build"]
            .as_str()
            .unwrap()
            .starts_with("aaaa1111bbbb2222")
    );
    assert!(rows[0]["ip"]["dso"].as_str().unwrap().ends_with("/program"));
    assert!(!flat_report(&[&old], &[]).stdout.contains('@'));
}

/// A JIT that puts `fib` at one address three times. The Nth has N `nop`s, and gets N samples.
fn recompiling(folder: &Path) -> PathBuf {
    const CODE: u64 = 0x7000_0000;
    const NAME: &[u8] = b"JS:*fib /app.js:1:13\0";
    let (event, path) = (
        scene::event(StackKind::Consecutive),
        folder.join("jit-41.dump"),
    );
    let mapping = |start, path| {
        Event::Mapping(Mapping {
            time: Timestamp(0),
            task: scene::TASK,
            mode: Mode::User,
            range: RuntimeAddr(start)..RuntimeAddr(start + 4096),
            offset: FileOffset(0),
            executable: true,
            path,
            build_id: None,
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        })
    };
    let mut events = vec![
        mapping(0x1000, path.clone()),
        mapping(CODE, "//anon".into()),
    ];
    let pair = |low: u64, high: u64| high << 32 | low;
    let header = [pair(0x4a69_5444, 1), pair(40, 62), pair(0, 41), 0, 0];
    let mut dump = header.map(u64::to_le_bytes).concat();
    for number in 1..=3 {
        let code = [vec![0x90; number as usize], vec![0xc3]].concat();
        let (size, time) = (code.len() as u64, number * 1000);
        let length = 56 + NAME.len() as u64 + size;
        let load = [
            pair(0, length),
            time,
            pair(41, 41),
            CODE,
            CODE,
            size,
            number,
        ];
        dump.extend([&load.map(u64::to_le_bytes).concat(), NAME, &code].concat());
        let sample = |later| scene::sample(&event, time + later, RuntimeAddr(CODE), Vec::new());
        events.extend((1..=number).map(sample).map(Event::Sample));
    }
    fs::write(path, dump).unwrap();
    let recording = folder.join("data");
    scene::write(&recording, scene::attr(), &event, &events);
    recording
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn three_compilations_at_one_address_are_told_apart_and_chosen() {
    let folder = tempfile::tempdir().unwrap();
    let recording = recompiling(folder.path());
    let nops = |name: &str| {
        let rows = succeed(&mut annotate(&recording, name, "--json")).json_lines();
        rows.iter().filter(|row| row["text"] == "nop").count()
    };
    for name in ["fib", "0x70000000"] {
        let message = fail(&mut annotate(&recording, name, ""));
        assert!(
            addresses(&message).into_iter().map(nops).eq([3, 2, 1]),
            "{message}"
        );
    }
    assert_eq!(["fib#1", "JS:*fib /app.js:1:13#2+0x1"].map(nops), [1, 2]);

    let table = flat_report(&[&recording], &[]).stdout;
    let places = ["1:13#3", "1:13#2", "1:13#1"].map(|it| table.find(it));
    assert!(places[0].is_some() && places.is_sorted(), "{table}");
    let rows = flat_report(&[&recording], &["--json", "--symbol", "fib#2"]).json_lines();
    assert_eq!(rows.len(), 1);
    assert_eq!([&rows[0]["count"], &rows[0]["ip"]["compilation"]], [2, 2]);
    assert_eq!(rows[0]["ip"]["sym"], "JS:*fib /app.js:1:13");
}
