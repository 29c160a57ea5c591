//! Names from `perf-PID.map`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;
use tracer::binary::{Miss, Search};
use tracer::model::*;
use tracer::process::Symbolizer;

use crate::support::{compile, installed, privileged};
use crate::world::*;

fn recorded(folder: &Path, map: impl AsRef<[u8]>) -> Symbolizer {
    fs::write(folder.join(format!("perf-{PID}.map")), map).unwrap();
    observing(
        Search {
            symfs: Some(folder.into()),
            ..Search::default()
        },
        [named("//anon")],
    )
}

#[test]
fn a_map_reads_alike_however_it_was_saved() {
    let folder = tempdir().unwrap();
    for map in [
        "7f0000000010 20 JS:*añadir a.js:1\n",
        "7f0000000010 20 JS:*añadir a.js:1",
        "7f0000000000 10 other\r7f0000000010 20 JS:*añadir a.js:1\r",
        "\u{feff}0x7F0000000010\t0X20   JS:*añadir a.js:1 \r\n\r\n",
        "7f0000000000 100 replaced\n7f0000000010 20 JS:*añadir a.js:1\n7f0000000012 0 empty\n",
    ] {
        let symbolizer = recorded(folder.path(), map);
        assert_eq!(
            lookup(&symbolizer, PID, RuntimeAddr(BASE + 0x12)).as_deref(),
            Ok("JS:*añadir a.js:1+2")
        );
        assert_eq!(symbolizer.take_notices(), [""; 0]);
    }
}

#[test]
fn a_name_is_called_with_or_without_its_spaces_and_a_missing_map_is_told_of() {
    let folder = tempdir().unwrap();
    let symbolizer = recorded(folder.path(), "7f0000000000 8 Foo::bar(int, char)\n");
    let symbol = symbolizer
        .binaries()
        .next()
        .unwrap()
        .symbols()
        .next()
        .unwrap();
    assert!(symbol.is_called("Foo::bar(int,char)") && !symbol.is_called("Foo::bar(int)"));

    let symbolizer = recorded(folder.path(), "");
    fs::remove_file(folder.path().join(format!("perf-{PID}.map"))).unwrap();
    assert_eq!(
        lookup(&symbolizer, PID, RuntimeAddr(BASE)),
        Err(Miss::NoSymbol)
    );
    assert!(symbolizer.take_notices()[0].contains("perf-4242.map was not found"));
}

#[test]
fn bad_lines_are_named_once_and_an_endless_one_is_refused() {
    let folder = tempdir().unwrap();
    let symbolizer = recorded(
        folder.path(),
        "title\nffffffffffffffff 2 wraps\n7f0000000000 8 good\n",
    );
    assert_eq!(
        lookup(&symbolizer, PID, RuntimeAddr(BASE)).as_deref(),
        Ok("good+0")
    );
    assert!(matches!(&symbolizer.take_notices()[..], [only] if only.contains("`title`")));

    let symbolizer = recorded(folder.path(), vec![b'1'; 1 << 20]);
    assert_eq!(
        lookup(&symbolizer, PID, RuntimeAddr(BASE)),
        Err(Miss::NoSymbol)
    );
    assert!(symbolizer.take_notices()[0].contains("64 KiB"));
}

#[test]
fn a_container_is_read_in_its_own_root_under_its_own_id_as_the_map_grows() {
    if !privileged() || !installed(&["unshare"]) {
        return;
    }
    let folder = tempdir().unwrap();
    let root = folder.path().join("root");
    fs::create_dir_all(root.join("tmp")).unwrap();
    compile("gcc -static", "waits.c", root.join("waits"));
    let outer = Running::start(
        Command::new("unshare")
            .args(["--pid", "--fork", "--root"])
            .arg(&root)
            .arg("/waits"),
    );
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", outer.pid())).unwrap();
    let pid = Pid(children.trim().parse().unwrap());
    let attach = || {
        observing(
            Search::default(),
            [Mapping {
                task: Task::leader(pid),
                origin: Origin::Live,
                ..named("//anon")
            }],
        )
    };

    let (map, outside) = (root.join("tmp/perf-1.map"), folder.path().join("secret"));
    fs::write(&outside, "7f0000000000 10 secret\n").unwrap();
    for target in [outside.as_path(), Path::new("../../secret")] {
        symlink(target, &map).unwrap();
        assert_eq!(
            lookup(&attach(), pid, RuntimeAddr(BASE)),
            Err(Miss::NoSymbol)
        );
        fs::remove_file(&map).unwrap();
    }

    let symbolizer = attach();
    let mut map = fs::File::create(map).unwrap();
    write!(map, "7f0000000000 10 early\n7f0000000010 1").unwrap();
    assert_eq!(
        lookup(&symbolizer, pid, RuntimeAddr(BASE)).as_deref(),
        Ok("early+0")
    );
    assert_eq!(
        lookup(&symbolizer, pid, RuntimeAddr(BASE + 0x18)),
        Err(Miss::NoSymbol)
    );
    writeln!(map, "0 late").unwrap();
    assert_eq!(
        lookup(&symbolizer, pid, RuntimeAddr(BASE + 0x18)).as_deref(),
        Ok("late+8")
    );
}
