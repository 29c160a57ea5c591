//! Generated code from jitdumps, against `perf inject --jit`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::lab::{Lab, assert_says};
use crate::stage::{branches, distinct, set};

fn is_generated(address: &Value) -> bool {
    address["dso"]
        .as_str()
        .is_some_and(|it| it.ends_with(".dump"))
}

/// Records `command` with perf, and requires the name that perf gives at each generated sample.
fn assert_agrees_with_perf(lab: &Lab, command: &str, is_compared: fn(&str) -> bool) {
    lab.run(&format!(
        "perf record -N --no-bpf-event -k mono -e cpu-clock:u -F 500 -o perf.data {command}
         perf inject --jit -i perf.data -o injected.data"
    ));
    let perfs = lab
        .run("perf script -i injected.data --ns -F time,ip,sym,symoff,dso")
        .stdout;
    let own = lab.run("tracer script perf.data --json").json_lines();
    let mut compared = 0;
    for line in perfs
        .lines()
        .filter(|it| it.contains("/jitted-") && is_compared(it))
    {
        let time: u64 = line
            .split(':')
            .next()
            .unwrap()
            .trim()
            .replace('.', "")
            .parse()
            .unwrap();
        let ip = &own.iter().find(|it| it["time_ns"] == time).unwrap()["ip"];
        assert_says(
            line,
            &format!(
                " {}+{:#x} (",
                ip["sym"].as_str().unwrap_or("?"),
                ip["off"].as_u64().unwrap_or(0)
            ),
        );
        compared += 1;
    }
    assert!(compared > 10, "{perfs}");
}

/// Records `command` with tracer, and annotates its hottest generated function.
fn assert_annotates(lab: &Lab, command: &str) -> Vec<Value> {
    lab.run(&format!(
        "tracer run --lbr -F 500 -o a.data -- {command}; rm jit-*.dump"
    ));
    let samples = lab.run("tracer script a.data --json --lines").json_lines();
    let is_hot = |ip: &&Value| is_generated(ip) && ip["sym"].as_str().unwrap().contains("hotfib");
    let last = samples.iter().map(|it| &it["ip"]).rfind(is_hot).unwrap();
    let listing = lab
        .run(&format!(
            "tracer annotate a.data {}",
            last["vaddr"].as_str().unwrap()
        ))
        .stdout;
    assert_says(&listing, "hotfib");
    assert_says(&listing, "call");
    samples
}

#[test]
fn node() {
    let Some(lab) = Lab::live(&["node", "perf"]) else {
        return;
    };
    let program = "\n\nfunction hotfib(n) { return n < 2 ? 1 : hotfib(n - 1) + hotfib(n - 2) }\nfor (let i = 0; i < 3; i++) hotfib(34)";
    std::fs::write(lab.path("fib.js"), program).unwrap();
    assert_agrees_with_perf(&lab, "node --perf-prof fib.js", |line| {
        line.contains("hotfib")
    });
    let samples = assert_annotates(&lab, "node --perf-prof fib.js");
    let hot = samples
        .iter()
        .map(|it| &it["ip"])
        .filter(|it| it["sym"].as_str().is_some_and(|it| it.contains("hotfib")));
    assert_eq!(distinct(hot, "/line"), set(["3"]));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_jvm() {
    let Some(lab) = Lab::live(&["java", "javac", "gcc", "perf"]) else {
        return;
    };
    lab.run(
        "include=$(dirname $(readlink -f $(command -v javac)))/../include
         gcc -shared -fPIC -I $include -I $include/linux $SRC/jitdump_agent.c -o agent.so
         javac -J-XX:TieredStopAtLevel=1 -J-XX:-UsePerfData -d . $SRC/Fib.java",
    );
    let java = "java -XX:-UsePerfData -agentpath:$PWD/agent.so Fib";
    assert_agrees_with_perf(&lab, java, |_| true);
    assert_annotates(&lab, java);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn code_that_moves_or_is_replaced_has_the_name_of_its_time() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let live = lab.run("gcc -O1 -w $SRC/jit_mover.c -o app; tracer run --lbr -F 1000 -o a.data --json --lines -- ./app");
    let recorded = lab.run("rm jit-*.dump; tracer script a.data --json --lines");
    for samples in [live.json_lines(), recorded.json_lines()] {
        let generated = Vec::from_iter(samples.iter().filter(|it| is_generated(&it["ip"])));
        let seen = BTreeSet::from_iter(generated.iter().map(|it| {
            format!("{} {} {}", it["comm"], it["ip"]["sym"], it["ip"]["line"]).replace('"', "")
        }));
        assert_eq!(
            seen,
            set(["first first 7", "moved first 7", "second second null"])
        );
        assert!(
            !distinct(&samples, "/ip/dso")
                .iter()
                .any(|it| it.ends_with(".map"))
        );
    }
    assert_says(&lab.run("tracer annotate a.data first").stdout, "jne");
    assert_says(&lab.run("tracer annotate a.data second").stdout, "jmp");

    let filtered = lab
        .run("tracer run --lbr -F 1000 --json --symbol second -- ./app")
        .json_lines();
    assert!(distinct(filtered.iter().flat_map(branches), "/from/sym").contains("second"));
    assert!(
        distinct(&filtered, "/comm").contains("second")
            && !distinct(&filtered, "/comm").contains("first")
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_branch_without_a_kind_gets_it_from_the_dumped_code() {
    use tracer::model::*;
    let Some(lab) = Lab::with(&["gcc"]) else {
        return;
    };
    let name = lab
        .run("gcc -O1 -w $SRC/jit_mover.c -o app; ./app; echo jit-*.dump")
        .stdout;
    let mut symbolizer = crate::world::observing(
        Default::default(),
        [crate::world::named(lab.path(name.trim()))],
    );
    let sample = Sample {
        time: Some(Timestamp(u64::MAX)),
        ..crate::world::sample(crate::world::PID, &[])
    };
    symbolizer.observe(&Event::Sample(sample));
    let dump = symbolizer.binaries().next().unwrap();
    let page = dump
        .vaddr(dump.symbols().next().unwrap().range.start)
        .unwrap()
        .0;
    for (offset, kind) in [
        (7, BranchKind::Cond),
        (9, BranchKind::Jump),
        (256 + 9, BranchKind::Ret),
    ] {
        let (from, to) = (RuntimeAddr(page + offset), RuntimeAddr(page + 5));
        assert_eq!(crate::world::kind_of(&symbolizer, from, to), Some(kind));
    }
}
