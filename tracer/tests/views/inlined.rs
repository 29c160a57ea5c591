//! Inlined functions: naming them, beside llvm-symbolizer, and the user's own line among them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::fixtures::{Program, annotate};
use crate::support::{self, fail, hex, installed, json, succeed};

const SYMBOLIZER: &str = "llvm-symbolizer-19";

/// Writes a recording with a sample at every instruction of `functions`, and returns their addresses.
fn sample_all_of(program: &Program, functions: &[&str]) -> (PathBuf, Vec<u64>) {
    let path = program.record_at(program.path.with_extension("data"), &[entry(program)]);
    let rows = functions.iter().flat_map(|name| listing(&path, name, ""));
    let addresses = Vec::from_iter(rows.map(|row| hex(&row["vaddr"])));
    (program.record_at(path, &addresses), addresses)
}

fn entry(program: &Program) -> u64 {
    let image = std::fs::read(&program.path).unwrap();
    object::Object::entry(&object::File::parse(&*image).unwrap())
}

fn listing(recording: &Path, name: &str, options: &str) -> Vec<Value> {
    succeed(annotate(recording, name, options).arg("--json")).json_lines()
}

/// Those of `addresses` at which llvm-symbolizer has a frame of the function.
fn addresses_in(program: &Path, function: &str, addresses: &[u64]) -> BTreeSet<u64> {
    let mut command = Command::new(SYMBOLIZER);
    command.envs(support::ISOLATION);
    command
        .args(["--output-style=JSON", "-f=short", "-e"])
        .arg(program);
    let answers = succeed(command.args(addresses.iter().map(|it| format!("{it:#x}"))));
    let answers = json(&answers.stdout);
    let inside = answers.as_array().unwrap().iter().filter(|answer| {
        let mut frames = answer["Symbol"].as_array().unwrap().iter();
        frames.any(|frame| frame["FunctionName"] == function)
    });
    let inside = BTreeSet::from_iter(inside.map(|answer| hex(&answer["Address"])));
    assert!(
        !inside.is_empty() && inside.len() < addresses.len(),
        "{answers}"
    );
    inside
}

fn assert_names(recording: &Path, name: &str, expected: &BTreeSet<u64>, case: &str) {
    let shown = listing(recording, name, "");
    let shown = BTreeSet::from_iter(shown.iter().map(|row| hex(&row["vaddr"])));
    assert_eq!(&shown, expected, "annotate {name}, {case}");
    assert_eq!(
        &kept_by_symbol(recording, name),
        expected,
        "--symbol {name}, {case}"
    );
}

fn kept_by_symbol(recording: &Path, name: &str) -> BTreeSet<u64> {
    let mut report = support::tracer();
    report.args([
        "report", "--by", "sample", "--lines", "--json", "--symbol", name,
    ]);
    let rows = succeed(report.arg(recording)).json_lines();
    rows.iter().map(|row| hex(&row["ip"]["vaddr"])).collect()
}

#[test]
fn an_inlined_function_is_the_code_that_llvm_gives_it_in_every_form_of_dwarf() {
    if !installed(&[SYMBOLIZER, "clang-19", "dwz"]) {
        return;
    }
    for compiler in [
        "gcc -O2 -g",
        "gcc -O2 -gdwarf-4 -flto",
        "gcc -O2 -g -gsplit-dwarf",
        "clang-19 -O2 -g -Wl,--build-id",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let program = Program::build(compiler, "inlining.c", folder.path());
        let (recording, all) = sample_all_of(&program, &["work", "main"]);
        let expected = addresses_in(&program.path, "innermost", &all);
        assert_names(&recording, "innermost", &expected, compiler);
        if compiler == "gcc -O2 -g" {
            std::fs::copy(&program.path, folder.path().join("twin")).unwrap();
            let mut dwz = Command::new("dwz");
            dwz.arg("-m").arg(folder.path().join("shared.debug"));
            succeed(dwz.args(["program", "twin"]).current_dir(&folder));
            assert_names(&recording, "innermost", &expected, "dwz");
        }
    }
}

#[test]
fn rust_is_named_as_people_write_it_and_shown_by_its_own_lines() {
    if !installed(&[SYMBOLIZER, "rustc"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("rustc -O -g", "iterators.rs", folder.path());
    let (recording, all) = sample_all_of(&program, &["Var::eval", "Sum::eval"]);

    let of_var = listing(&recording, "<iterators::Var as iterators::Node>::eval", "");
    for name in ["Var::eval", "iterators::Var::eval", "<Var as Node>::eval"] {
        assert_eq!(listing(&recording, name, ""), of_var, "{name}");
    }
    let in_var = BTreeSet::from_iter(of_var.iter().map(|row| hex(&row["vaddr"])));
    assert_eq!(kept_by_symbol(&recording, "Var::eval"), in_var);
    let both = fail(&mut annotate(&recording, "Node::eval", ""));
    assert!(both.contains("one of these 2 functions"), "{both}");

    let steps = addresses_in(&program.path, "steps", &all);
    assert_eq!(kept_by_symbol(&recording, "steps"), steps);
    let copy = listing(&recording, "steps", "--in Sum::eval");
    let copy = BTreeSet::from_iter(copy.iter().map(|row| hex(&row["vaddr"])));
    assert_eq!(copy, &steps - &in_var);
    let hottest = succeed(&mut annotate(&recording, "steps", ""));
    assert!(
        hottest
            .stdout
            .starts_with("iterators::steps, inlined in <iterators::")
    );
    assert!(
        hottest
            .stderr
            .contains("also ran inlined in 1 other function"),
        "{hottest:?}"
    );
    assert!(fail(&mut annotate(&recording, "STEP", "")).contains("iterators::steps"));
    assert!(fail(&mut annotate(&recording, "steps", "--in main")).contains("not inlined in main"));

    let own_line = "values.iter().filter(|&&it| it > self.0).map(|&it| steps(it)).sum()";
    let in_library = of_var.iter().find(|row| row["own"]["line"] == 16).unwrap();
    assert_eq!(in_library["own"]["source"], own_line);
    assert!(
        !in_library["file"]
            .as_str()
            .unwrap()
            .ends_with("iterators.rs")
    );
    for width in [80, 120, 160] {
        let text = succeed(&mut annotate(
            &recording,
            "Var::eval",
            &format!("--width {width}"),
        ));
        let lines = Vec::from_iter(text.stdout.lines().skip(1));
        let fits = |line: &&str| line.chars().count() <= width;
        assert!(lines.iter().all(fits), "{}", text.stdout);
        let mut remarks = lines
            .iter()
            .filter_map(|line| Some(line.split_once("// ")?.1));
        let is_own =
            |remark: &str| remark.starts_with("iterators.rs:") || remark.starts_with("via ");
        assert!(remarks.all(is_own), "{}", text.stdout);
        assert!(text.stdout.contains(&own_line[..50]), "{}", text.stdout);
        assert!(
            width < 120 || text.stdout.contains("via Iterator::sum"),
            "{}",
            text.stdout
        );
    }
}

#[test]
fn a_cpp_method_without_a_linkage_name_answers_to_its_class() {
    if !installed(&[SYMBOLIZER]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("g++ -O2 -g", "local_class.cpp", folder.path());
    let (recording, all) = sample_all_of(&program, &["main"]);
    for (name, function) in [
        ("text::Counter::add", "add"),
        ("Counter::operator()", "operator()"),
    ] {
        let expected = addresses_in(&program.path, function, &all);
        assert_names(&recording, name, &expected, "gcc");
    }
    assert!(fail(&mut annotate(&recording, "Other::add", "")).contains("no function matches"));
}

#[test]
fn a_stripped_go_program_still_names_its_inlined_functions() {
    if !installed(&[SYMBOLIZER, "go"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let mut build = Command::new("go");
    build
        .args(["build", "-ldflags=-B=0x1234567812345678", "-o"])
        .arg(&path);
    succeed(build.arg(support::source("inlining.go")));
    let program = Program::open(path);
    let (recording, all) = sample_all_of(&program, &["main.leaf"]);
    let expected = addresses_in(&program.path, "main.innermost", &all);
    assert_names(&recording, "main.innermost", &expected, "with DWARF");
    succeed(Command::new("strip").arg(&program.path));
    assert_names(&recording, "innermost", &expected, "stripped");
}
