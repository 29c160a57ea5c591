//! Which function `annotate` takes a name or an address for.

use std::process::Command;

use tracer::model::StackKind;

use crate::fixtures::{Program, annotate, spinning};
use crate::scene::Scene;
use crate::support::{fail, hex, succeed};

const OF_INT: &str = "_Z7measurei";
const OF_DOUBLE: &str = "_Z7measured";

#[test]
fn partial_and_ambiguous_names_list_the_candidates() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2", "shapes.cpp", folder.path());
    let stacks: [&[_]; 3] = [&[OF_INT], &[OF_DOUBLE], &[OF_DOUBLE]];
    let both = program.record(folder.path().join("both"), &stacks);
    for (name, verdict) in [
        ("measure", "is ambiguous"),
        ("MEAS", "no function is called"),
    ] {
        let message = fail(&mut annotate(&both, name, ""));
        let lines = Vec::from_iter(message.lines());
        assert!(lines[1].ends_with("measure(double)"), "{message}");
        assert!(lines[2].ends_with("measure(int)"), "{message}");
        assert!(lines[3].contains(verdict), "{message}");
    }
    assert!(fail(&mut annotate(&both, "absent", "")).contains("no function matches absent"));
    assert!(fail(&mut annotate(&both, "main", "--dso libz")).contains("matched no mapped file"));

    let start = program.range(OF_INT).start;
    let (in_binary, inside) = (format!("program+{start:#x}"), format!("0X{:X}", start + 1));
    for name in [
        "measure(int)",
        " measure( int ) ",
        OF_INT,
        &in_binary,
        &inside,
        "measure(int)+1",
        "measure(int)+0x1 (program)",
        "measure (int) (program)",
    ] {
        let rows = succeed(&mut annotate(&both, name, "--json --dso program")).json_lines();
        assert_eq!(hex(&rows[0]["vaddr"]), start, "{name}");
    }

    let one = program.record(folder.path().join("one"), &[&[OF_INT]]);
    let chosen = succeed(&mut annotate(&one, "measure", "--json"));
    assert_eq!(hex(&chosen.json_lines()[0]["vaddr"]), start);
    assert!(chosen.stderr.contains("measure(double)"));
}

#[test]
fn candidates_are_those_that_ran() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2", "shapes.cpp", folder.path());
    let recording = program.record(folder.path().join("data"), &[&[OF_INT]]);
    let message = fail(&mut annotate(&recording, "meas", ""));
    assert!(
        message.contains("measure(int)") && !message.contains("double"),
        "{message}"
    );
    let message = fail(&mut annotate(&recording, "gro", ""));
    assert!(
        message.contains("no function that ran matches gro"),
        "{message}"
    );
    assert!(!message.contains("grow<Shape>"), "{message}");

    let idle = succeed(&mut annotate(&recording, "grow", ""));
    assert!(
        idle.stderr.contains("grow<Shape> was not seen to run"),
        "{idle:?}"
    );
}

#[test]
fn a_stripped_function_is_found_by_address_from_the_unwind_table() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2", "shapes.cpp", folder.path());
    let recording = program.record(folder.path().join("data"), &[&["main"]]);
    let code = |name: &str| {
        let rows = succeed(&mut annotate(&recording, name, "--json")).json_lines();
        Vec::from_iter(
            rows.iter()
                .map(|row| (hex(&row["vaddr"]), row["text"].clone())),
        )
    };
    let named = code("main+0x9");
    succeed(Command::new("strip").arg(&program.path));
    assert_eq!(code(&format!("program+{:#x}", named[5].0)), named);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_missing_binary_is_named() {
    let scene = Scene::new();
    let recording = spinning(&scene, StackKind::Consecutive);
    std::fs::remove_file(&scene.binary).unwrap();
    let message = fail(&mut annotate(&recording, "spin", ""));
    assert!(
        message.contains(scene.binary.to_str().unwrap()),
        "{message}"
    );
}
