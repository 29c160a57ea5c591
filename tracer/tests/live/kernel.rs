//! Look-ahead in this machine's kernel. The benchmark compares it with single steps in a guest.

use serde_json::Value;

use crate::stage::Stage;
use crate::support::{compile, fail, finish, hex, succeed};

/// The samples of this mode, and those of them that have branches.
fn traced(samples: &[Value], mode: &str) -> (usize, usize) {
    let own = samples.iter().filter(|it| it["mode"] == mode);
    let has_branches = |it: &&Value| it["branches"].get(0).is_some();
    (own.clone().count(), own.filter(has_branches).count())
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_kernel_sample_gets_named_branches_that_stay_in_the_kernel_and_no_data() {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O1", "filtered.c", stage.path("filtered"));
    let run = finish(&mut stage.tracer("run --mem --json -F 997 -n 600 -o a.data -- ./filtered"));
    let samples = run.json_lines();
    let (all, with_branches) = traced(&samples, "kernel");
    assert!(all > 200 && 10 * with_branches > 9 * all, "{}", run.stderr);
    for sample in samples.iter().filter(|it| it["mode"] == "kernel") {
        assert!(sample.get("accesses").is_none(), "{sample}");
        let mut position = hex(&sample["ip"]["addr"]);
        for branch in sample["branches"].as_array().unwrap().iter().rev() {
            let [from, to] = ["from", "to"].map(|end| hex(&branch[end]["addr"]));
            assert!(from - position < 4096 && to >> 63 == 1, "{sample}");
            position = to;
        }
    }
    let rows = succeed(&mut stage.tracer("report a.data --json")).json_lines();
    let names = Vec::from_iter(rows.iter().filter_map(|row| row["from"]["sym"].as_str()));
    for wanted in ["_count_down", "pipe_write"] {
        assert!(names.iter().any(|it| it.ends_with(wanted)), "{wanted}");
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn the_privilege_levels_choose_whose_code_is_followed() {
    let Some(stage) = Stage::new() else { return };
    compile("gcc -O1", "filtered.c", stage.path("filtered"));
    let sides = |options: &str| {
        let words = format!("run --source lookahead --json -F 997 -n 300 {options} -- ./filtered");
        let samples = finish(&mut stage.tracer(&words)).json_lines();
        ["user", "kernel"].map(|mode| match traced(&samples, mode) {
            (0, _) => "absent",
            (_, 0) => "sampled",
            _ => "followed",
        })
    };
    assert_eq!(sides("-j u"), ["followed", "sampled"]);
    assert_eq!(sides("-j k"), ["sampled", "followed"]);
    assert_eq!(sides("-e cpu-clock:k"), ["absent", "followed"]);
    let refusal = fail(&mut stage.tracer("run --source lookahead -e cpu-clock:u -j k -- true"));
    assert!(refusal.contains("takes none there"), "{refusal}");
}
