//! Names in `tracer run`, on programs that the tests start.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::site::{Site, ends, names};
use crate::support::{compile, hex, installed, succeed};
use crate::unwinding::{DEEP, stacks_in_spin};
use crate::world::objdump;

#[test]
fn every_linkers_output_gets_the_addresses_that_objdump_shows() {
    let Some(site) = Site::new().filter(|_| installed(&["ld.lld", "mold"])) else {
        return;
    };
    let mut programs = Vec::new();
    for linker in ["bfd", "lld", "mold"] {
        for layout in ["-pie", "-no-pie", "-Wl,-z,max-page-size=0x200000"] {
            let name = format!("p{}", programs.len());
            site.build(&name, &name, &format!("-fuse-ld={linker} {layout}"));
            programs.push(name);
        }
    }
    let errands =
        Vec::from_iter(programs.iter().map(|name| format!("./{name} spin"))).join(" exec ");
    let samples = site.samples(&format!("--lbr -F 300 -- {errands}"));
    for name in programs {
        let path = site.path(&name);
        let listing = objdump("objdump", &path, &[&format!("--disassemble={name}")]);
        let branches = samples
            .iter()
            .flat_map(|it| it["branches"].as_array().unwrap());
        let own = branches.filter(|it| it["from"]["sym"] == *name && it["kind"] == "cond");
        let own = BTreeSet::from_iter(own.map(|it| {
            assert_eq!(it["from"]["dso"].as_str(), path.to_str());
            (hex(&it["from"]["vaddr"]), hex(&it["to"]["vaddr"]))
        }));
        assert!(!own.is_empty(), "{name}");
        for (from, to) in own {
            let line = listing.iter().find(|line| line.vaddr == from).unwrap();
            assert!(
                line.text.contains(&format!(" {to:x} <{name}+")),
                "{}",
                line.text
            );
        }
    }
}

#[test]
fn the_vdso_the_kernel_and_mangled_names() {
    let Some(site) = Site::new() else { return };
    site.build("app", "_ZN3geo4areaEii", "");
    site.build("rust.so", "_RNvCs1234_7mycrate3foo", "-shared -fPIC");
    let samples = site
        .samples("-e cpu-clock -- ./app spin vdso kernel load ./rust.so _RNvCs1234_7mycrate3foo");
    assert!(names(&samples, "/app").contains("geo::area"));
    assert!(names(&samples, "/rust.so").contains("mycrate::foo"));
    assert!(
        names(&samples, "[vdso]")
            .iter()
            .any(|name| name.ends_with("clock_getres"))
    );

    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap();
    let listed = BTreeSet::from_iter(kallsyms.lines().map(|line| (&line[..16], &line[19..])));
    let in_kernel = samples.iter().filter(|it| it["mode"] == "kernel");
    let named = Vec::from_iter(
        in_kernel
            .map(|it| &it["ip"])
            .filter(|ip| ip["dso"] == "[kernel.kallsyms]" && ip["sym"].is_string()),
    );
    assert!(named.len() > 5);
    for ip in named {
        let start = format!("{:x}", hex(&ip["addr"]) - ip["off"].as_u64().unwrap());
        assert!(
            listed.contains(&(&start, ip["sym"].as_str().unwrap())),
            "{ip}"
        );
    }
}

#[test]
fn a_library_in_the_place_of_an_unloaded_one_has_its_own_names() {
    let Some(site) = Site::new() else { return };
    site.build("app", "host", "");
    site.build("one.so", "one", "-shared -fPIC");
    site.build("two.so", "two", "-shared -fPIC");
    let samples =
        site.samples("--lbr -- ./app load ./one.so one load ./two.so two load ./one.so one");
    let ips = samples.iter().map(|it| &it["ip"]);
    let mut turns = Vec::from_iter(
        ips.filter(|ip| ip["sym"] == "one" || ip["sym"] == "two")
            .map(|ip| {
                let start = hex(&ip["addr"]) - ip["off"].as_u64().unwrap();
                (ip["sym"].as_str().unwrap(), start)
            }),
    );
    turns.dedup();
    let start = turns[0].1;
    assert_eq!(turns, [("one", start), ("two", start), ("one", start)]);
}

#[test]
fn name_filters_follow_exec_and_dlopen() {
    let Some(site) = Site::new() else { return };
    site.build("first", "before", "");
    site.build("second", "after", "-no-pie");
    site.build("libplug.so", "plugged", "-shared -fPIC");
    site.build("libother.so", "other", "-shared -fPIC");
    let command =
        "./first spin exec ./second spin load ./libplug.so plugged load ./libother.so other";
    for (filter, expected) in [
        ("--dso libplug", &["plugged"][..]),
        ("--symbol after,plugged", &["after", "plugged"]),
        ("--dso ./first --symbol before --symbol after", &["before"]),
    ] {
        let run = succeed(&mut site.run(&format!("--json {filter} -- {command}")));
        let samples = run.json_lines();
        let spinners = ["before", "after", "plugged", "other"];
        let seen = BTreeSet::from_iter(ends(&samples).filter_map(|end| end["sym"].as_str()));
        let seen = Vec::from_iter(spinners.into_iter().filter(|name| seen.contains(name)));
        assert_eq!(seen, expected, "{filter}");
        assert!(run.summary()["filtered"].as_u64() > Some(0), "{filter}");
    }
    // Exec empties the kernel's table, so it must have been written again for the new program.
    let after_exec = "--json --dso ./first -d 3s -- ./first exec ./second forever";
    let summary = succeed(&mut site.run(after_exec)).summary();
    assert!(
        summary["filtered_in_kernel"].as_u64() > Some(20),
        "{summary}"
    );
}

#[test]
fn escape_sequences_in_a_task_a_file_and_a_symbol_reach_no_output() {
    let Some(site) = Site::new() else { return };
    let evil = "\x1b[2J\u{9b}\u{202e}";
    let program = site.build(&format!("file{evil}"), "plain", "");
    succeed(
        Command::new("objcopy")
            .arg(format!("--redefine-sym=plain=sym{evil}"))
            .arg(&program),
    );
    for options in ["--lines", "--json"] {
        let mut run = site.run(&format!("--lbr {options} --"));
        let run = succeed(
            run.arg(&program)
                .args(["name", &format!("task{evil}"), "spin"]),
        );
        for output in [&run.stdout, &run.stderr] {
            assert!(!output.contains(['\x1b', '\u{9b}', '\u{202e}']), "{output}");
        }
        for name in ["task", "file", "sym"] {
            assert!(
                run.stdout.contains(&format!("{name}\\u")),
                "{name} {options}"
            );
        }
    }
}

fn deep(site: &Site, flags: &str, options: &str) -> Vec<Vec<String>> {
    let program = compile(&format!("gcc {flags}"), "deep.c", site.path("deep"));
    stacks_in_spin(&site.samples(&format!("{options} -- ./deep")), &program)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn dwarf_gives_every_caller_without_frame_pointers() {
    let Some(site) = Site::new() else { return };
    for options in ["-g", "--call-graph dwarf,8192 --lbr"] {
        for stack in deep(&site, "-O2 -fomit-frame-pointer -DODD_FRAME", options) {
            assert_eq!(stack, DEEP, "{options}");
        }
    }
}

#[test]
fn nodes_compiled_functions_are_named_from_its_map() {
    let Some(site) = Site::new().filter(|_| installed(&["node"])) else {
        return;
    };
    let script = "function collatz(n) { let steps = 0; while (n > 1) { n = n % 2 ? 3 * n + 1 : n / 2; steps++ } return steps }
        for (let n = 1, total = 0; process.cpuUsage().user < 6e5; n++) for (let i = 0; i < 999; i++) total += collatz(n + i)";
    fs::write(site.path("hot.js"), script).unwrap();
    let samples = site.samples("--lbr -- node --perf-basic-prof --no-turbo-inlining hot.js");
    let map = format!("/tmp/perf-{}.map", samples[0]["pid"]);
    fs::remove_file(Path::new(&map)).unwrap();
    let generated = Vec::from_iter(ends(&samples).filter(|end| end["dso"] == *map));
    let is_hot = |end: &&&Value| {
        end["sym"]
            .as_str()
            .is_some_and(|name| name.contains("hot.js"))
    };
    assert!(generated.iter().filter(is_hot).count() > 100);
    assert!(
        names(&samples, &map)
            .iter()
            .any(|name| name.contains("collatz"))
    );
}
