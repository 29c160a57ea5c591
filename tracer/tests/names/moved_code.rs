//! Code that was copied to anonymous memory, and ELF files inside other files.

use crate::lab::{Lab, assert_says};
use crate::stage::{Running, distinct};
use crate::support::hex;

const BUILD: &str =
    "gcc -O1 $SRC/moved_code.c -o app; gcc -O1 -shared -fPIC -DLIBRARY $SRC/moved_code.c -o lib.so";

/// Captures a command until `-n` samples have come, so that the process outlives their reading.
fn capture(lab: &Lab, command: &str) {
    lab.run(&format!(
        "WAIT=1 tracer run --lbr -F 1000 -n 100 -o a.data -- {command}"
    ));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_copy_of_a_librarys_code_keeps_its_names_and_other_code_does_not_get_them() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(BUILD);
    for (mode, is_named) in [("copy", true), ("other", false)] {
        capture(&lab, &format!("./app {mode} ./lib.so"));
        assert_eq!(
            lab.names("tracer script a.data --json").contains("spin"),
            is_named
        );
        assert_eq!(
            lab.run("perf script -i a.data -F ip,sym")
                .stdout
                .contains(" spin\n"),
            is_named
        );

        let mut running =
            Running::start(&mut lab.command(&format!("WAIT=1 exec ./app {mode} ./lib.so")));
        running.await_line();
        let attached = lab.names(&format!(
            "tracer run --json -F 1000 -n 50 -p {}",
            running.id()
        ));
        assert_eq!(attached.contains("spin"), is_named, "{attached:?}");
    }
}

#[test]
fn bolts_huge_pages_are_named_and_exported_from_perfs_recordings_too() {
    let Some(lab) = Lab::live(&["clang-19", "llvm-bolt-19", "perf"]) else {
        return;
    };
    lab.run(
        "clang-19 -O2 -Wl,--emit-relocs $SRC/inlining.c -o plain; tracer run --lbr -o plain.data -- ./plain
         tracer export plain.data --format bolt --binary plain -o plain.bolt
         $(readlink -f $(command -v llvm-bolt-19)) plain -pa -p plain.bolt -o app -reorder-functions=cdsort -hugify
         tracer run --lbr -F 1000 -o a.data -- ./app; perf record -N --no-bpf-event -e cpu-clock:u -o perf.data ./app",
    );
    let start = lab.run("nm app | awk '/ work$/ {print $1}'").stdout;
    for file in ["a.data", "perf.data"] {
        let samples = lab
            .run(&format!("tracer script {file} --json"))
            .json_lines();
        let ips = Vec::from_iter(
            samples
                .iter()
                .map(|it| &it["ip"])
                .filter(|it| it["sym"] == "work"),
        );
        assert!(!ips.is_empty(), "{file}");
        for ip in ips {
            assert_eq!(
                hex(&ip["vaddr"]) - ip["off"].as_u64().unwrap(),
                crate::world::parse_hex(start.trim())
            );
        }
    }
    assert_says(
        &lab.run("tracer export a.data --format bolt --binary app -o -")
            .stdout,
        "B ",
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn each_elf_file_inside_an_archive_or_a_program_has_its_own_names() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; gcc -O1 -shared -fPIC -DLIBRARY -Dspin=twirl $SRC/moved_code.c -o two.so"
    ));
    let address = lab.run("nm lib.so | awk '/ spin$/ {print $1}'").stdout;
    let address = address.trim();
    let both = format!(
        "sh -c './app inside bundle 65536 {address}; ./app inside bundle 131072 {address}'"
    );
    for outer in ["echo PK >", "cp app"] {
        lab.run(&format!(
            "{outer} bundle; truncate -s 64K bundle; cat lib.so >> bundle; truncate -s 128K bundle; cat two.so >> bundle
             tracer run --lbr -F 1000 -o a.data -- {both}; perf record -N --no-bpf-event -e cpu-clock:u -o perf.data {both}"
        ));
        for script in [
            "tracer script perf.data --json",
            "rm bundle; tracer script a.data --json",
        ] {
            let samples = lab.run(script).json_lines();
            let inside = samples
                .iter()
                .map(|it| &it["ip"])
                .filter(|it| it["dso"].as_str().is_some_and(|it| it.ends_with("bundle")));
            let inside = Vec::from_iter(inside);
            assert_eq!(
                distinct(inside.iter().copied(), "/sym"),
                crate::stage::set(["spin", "twirl"]),
                "{outer}: {script}"
            );
            for ip in inside {
                assert_eq!(
                    hex(&ip["vaddr"]) - ip["off"].as_u64().unwrap(),
                    crate::world::parse_hex(address)
                );
            }
        }
    }
}
