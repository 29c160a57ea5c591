//! Recordings and stores without digests give no name where they cannot tell two files apart.

use std::fs;

use crate::replay::replay;
use crate::stage::Stage;
use crate::support::{compile, installed, succeed};

/// Records a script as the first release did, without digests.
fn record_without_digests(stage: &Stage, script: &str) {
    succeed(
        stage
            .tracer("run --lbr -j u -o a.data -- sh -c")
            .arg(script),
    );
    let mut bytes = fs::read(stage.path("a.data")).unwrap();
    while let Some(at) = bytes.windows(8).position(|it| it == b"TRDIGEST") {
        bytes[at..at + 8].fill(0);
    }
    fs::write(stage.path("a.data"), bytes).unwrap();
}

/// Makes a store of that recording, which has `stored` under the build ID of `./app`. That
/// file moves to `kept`.
fn store_with(stage: &Stage, stored: &str) {
    let id = tracer::binary::identify(&stage.path("app"))
        .unwrap()
        .unwrap();
    let script = format!(
        "mkdir -p kept store/binaries/{id}; cp {stored} store/binaries/{id}/elf; mv app kept"
    );
    succeed(&mut stage.script("", &script));
    replay(
        &stage.path("a.data"),
        &stage.path("store"),
        "old",
        "1",
        1000,
    );
}

#[track_caller]
fn assert_report(stage: &Stage, input: &str, names: &[&str], notice: &str) {
    let report = succeed(&mut stage.tracer(&format!("report --by function {input}")));
    let found = ["left", "right"].into_iter();
    let found = Vec::from_iter(found.filter(|it| report.stdout.contains(it)));
    assert!(
        found == names && report.stderr.contains(notice),
        "{report:?}"
    );
}

#[test]
fn a_result_of_bolt_is_named_only_from_the_file_that_ran_or_that_the_user_gives() {
    let Some(stage) = Stage::new().filter(|_| installed(&["llvm-bolt-19"])) else {
        return;
    };
    let compiler = "gcc -O1 -Wl,--emit-relocs,--build-id";
    compile(compiler, "either.c", stage.path("plain"));
    let script = "bolt() { printf '%s\\n' $2 $3 > order; llvm-bolt-19 plain -o $1 -reorder-functions=user -function-order=order; }
        bolt first left right && bolt app right left";
    succeed(&mut stage.script("", script));
    record_without_digests(&stage, "./first left; ./app right");
    assert_report(&stage, "a.data", &["left", "right"], "");
    fs::rename(stage.path("a.data"), stage.path("both.data")).unwrap();
    record_without_digests(&stage, "./app right");
    store_with(&stage, "first");
    fs::rename(stage.path("first"), stage.path("app")).unwrap();
    for input in ["both.data", "store"] {
        assert_report(&stage, input, &[], "which of them ran");
        assert_report(&stage, &format!("{input} --symfs kept"), &["right"], "");
    }
}

#[test]
fn a_stored_file_that_lacks_the_stored_branches_is_refused() {
    for (stored, names, notice) in [("app", &["left"][..], ""), ("other", &[], "other code")] {
        let Some(stage) = Stage::new() else { return };
        for (name, level) in [("app", 1), ("other", 0)] {
            let compiler = format!("gcc -O{level} -Wl,--build-id=0xfeedface");
            compile(&compiler, "either.c", stage.path(name));
        }
        record_without_digests(&stage, "./app left");
        store_with(&stage, stored);
        assert_report(&stage, "store", names, notice);
    }
}
