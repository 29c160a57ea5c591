//! Files with one build ID and different code are never taken for one.

use crate::lab::{Lab, assert_says};

/// In `one/app`, `left` is where `right` is in `two/app`.
const BUILD: &str = "chmod 755 .; mkdir one two
    build() { gcc -O1 -g -fno-toplevel-reorder -Wl,--build-id=0x0123456789abcdef $SRC/either.c $@; }
    build -o one/app; build -DSWAPPED -o two/app";
const BOTH: &str = "sh -c 'one/app left; two/app right'";

/// Which of the two functions the samples of a report are in.
#[track_caller]
pub fn sides(lab: &Lab, input: &str) -> Vec<&'static str> {
    let report = lab.run(&format!("tracer report --by sample --json {input}"));
    let is_named = |name: &&str| report.stdout.contains(&format!("\"{name}\""));
    ["left", "right"].into_iter().filter(is_named).collect()
}

#[test]
fn twins_keep_their_own_names_live_and_in_a_recording_the_cache_and_a_store() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    let live = lab.names(&format!(
        "{BUILD}; tracer run --lbr --json -o a.data -- {BOTH}"
    ));
    assert!(live.contains("left") && live.contains("right"), "{live:?}");
    lab.run(&format!("tracer agent -F 499 --store store -- {BOTH}"));
    assert_says(
        &lab.run("perf script -i a.data -F ip,sym").stdout,
        " left\n",
    );
    for change in ["mv one swap; mv two one; mv swap two", "rm -r one two"] {
        lab.run(change);
        assert_eq!(sides(&lab, "a.data"), ["left", "right"]);
        assert_eq!(sides(&lab, "store --buildid-dir store"), ["left", "right"]);
    }
    let table = lab.run("tracer report --by function a.data").stdout;
    let marks = table.split("app@").skip(1).map(|it| &it[..8]);
    assert_eq!(
        std::collections::BTreeSet::from_iter(marks).len(),
        2,
        "{table}"
    );
}

#[test]
fn a_twin_lends_no_names_and_is_no_input_for_an_optimizer() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; tracer run --lbr -N -o a.data -- one/app left; mv one/app kept; cp two/app one/app"
    ));
    assert_eq!(sides(&lab, "a.data --symfs two"), [""; 0]);
    assert_says(&lab.run("tracer report a.data").stderr, "but other code");
    let refusal = lab.run("! tracer export a.data --format bolt --binary two/app -o out");
    assert_says(&refusal.stderr, "it has other code");
    assert_eq!(sides(&lab, "a.data --symfs ."), ["left"]);
}

#[test]
fn diff_matches_twins_by_name_and_not_by_offset() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    let diff = lab.run(&format!(
        "{BUILD}; tracer run --lbr -o a.data -- one/app left; tracer run --lbr -o b.data -- two/app right
         tracer diff a.data b.data --json"
    ));
    assert_says(&diff.stdout, "\"left\"");
    assert_says(&diff.stdout, "\"right\"");
}

#[test]
fn a_stripped_copy_a_debug_file_and_the_original_remain_one() {
    for linker in ["", "-Wl,-z,noseparate-code,--emit-relocs", "-fuse-ld=lld"] {
        let Some(lab) = Lab::live(&["clang-19", "ld.lld-19"]) else {
            return;
        };
        let table = lab.run(&format!(
            "clang-19 -O1 -g -Wl,--build-id {linker} $SRC/either.c -o app; mkdir bare; strip app -o bare/app
             tracer run --lbr -N -o a.data -- sh -c 'bare/app right; ./app left'
             tracer report --by function a.data"
        ));
        assert!(!table.stdout.contains("app@"), "{linker}: {table:?}");
        lab.run("mkdir debug; objcopy --only-keep-debug app debug/app.debug; rm app");
        assert_eq!(
            sides(&lab, "a.data --symfs debug"),
            ["left", "right"],
            "{linker}"
        );
    }
}

#[test]
fn of_the_debug_files_of_twins_the_linked_one_is_used() {
    let Some(lab) = Lab::live(&["gcc"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; mkdir -p debug/deeper
         objcopy --only-keep-debug two/app debug/a; objcopy --only-keep-debug one/app debug/deeper/b
         objcopy --strip-all --add-gnu-debuglink=debug/deeper/b one/app
         tracer run --lbr -N -o a.data -- one/app left"
    ));
    assert_eq!(sides(&lab, "a.data --symfs debug"), ["left"]);
}

#[test]
fn perf_s_recordings_tell_twins_apart_by_their_files_and_merge_with_tracer_s() {
    let Some(lab) = Lab::live(&["gcc", "perf"]) else {
        return;
    };
    lab.run(&format!(
        "{BUILD}; perf record -q -N -e cpu-clock -o a.data -- {BOTH}"
    ));
    assert_eq!(sides(&lab, "a.data"), ["left", "right"]);
    let merged = lab.run(
        "perf record -q -N -e cpu-clock -o a.data -- one/app left
         tracer run -e cpu-clock -o b.data -- one/app left; tracer report --by sample --json a.data b.data",
    );
    assert_eq!(merged.stdout.matches("\"left\"").count(), 1, "{merged:?}");
}

#[test]
fn each_result_of_optimize_has_a_build_id_of_its_own() {
    let Some(lab) = Lab::live(&["gcc", "perf", "llvm-bolt-19"]) else {
        return;
    };
    let ids = lab.run(
        "gcc -O1 -Wl,--emit-relocs,--build-id $SRC/either.c -o app
         for side in left right; do tracer optimize -o for-$side -- ./app $side; done
         readelf -n app for-left for-right | grep 'Build ID' | sort -u",
    );
    assert_eq!(ids.stdout.lines().count(), 3, "{ids:?}");
    // So even perf's recording, which has no digests, finds the right one in the cache.
    lab.run(
        "perf buildid-cache -a for-left; perf record -q -e cpu-clock -o a.data -- ./for-right right; rm for-*",
    );
    assert_eq!(sides(&lab, "a.data"), ["right"]);
}
