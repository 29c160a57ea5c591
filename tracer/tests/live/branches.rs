//! What look-ahead samples hold, on a program whose branch order is known and on gzip.

use std::collections::HashMap;
use std::process::Command;

use serde_json::Value;

use crate::stage::{Stage, accounted, branches, distinct, set};
use crate::support::{compile, finish, hex, installed, succeed};

const RUN: &str = "run --source lookahead --json";

/// One round of `relay`, as from, kind and to.
const ROUND: [[&str; 3]; 7] = [
    ["relay", "call", "first"],
    ["first", "jump", "second"],
    ["second", "ret", "relay"],
    ["relay", "ind_call", "third"],
    ["third", "ret", "relay"],
    ["relay", "ind_jump", "last"],
    ["last", "cond", "relay"],
];

fn step(branch: &Value) -> [&str; 3] {
    [
        &branch["from"]["sym"],
        &branch["kind"],
        &branch["to"]["sym"],
    ]
    .map(|it| it.as_str().unwrap_or("?"))
}

/// The stacks that lie wholly inside the loop, oldest branch first.
fn laps(samples: &[Value]) -> Vec<Vec<[&str; 3]>> {
    let stacks = samples
        .iter()
        .map(|it| branches(it).iter().rev().map(step).collect::<Vec<_>>());
    let in_loop = |name: &str| ROUND.iter().any(|step| step[0] == name);
    stacks
        .filter(|it| !it.is_empty() && it.iter().all(|step| in_loop(step[0]) && in_loop(step[2])))
        .collect()
}

#[test]
fn branches_come_in_the_programs_order_at_every_depth() {
    let Some(stage) = Stage::new() else { return };
    for (flags, depth) in [("", 32), ("--depth 1", 1), ("--depth 128", 128)] {
        let run = finish(&mut stage.tracer(&format!("{RUN} {flags} -F 1000 -- ./busy spin 150")));
        let samples = accounted(&run);
        let laps = laps(&samples);
        assert!(laps.len() >= 50, "{}", run.stderr);
        for lap in laps {
            let rest = ROUND.into_iter().cycle().skip_while(|step| *step != lap[0]);
            assert_eq!(lap, rest.take(depth).collect::<Vec<_>>());
        }
        assert!(run.summary()["stops"]["depth"].as_u64() >= Some(50));
        assert_eq!(distinct(&samples, "/source"), set(["lookahead"]));
        for made_up in ["/mispredicted", "/cycles", "/spec"] {
            assert_eq!(
                distinct(samples.iter().flat_map(branches), made_up),
                set([])
            );
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn gzips_branches_are_branch_instructions_to_objdump() {
    let Some(stage) = Stage::new().filter(|_| installed(&["gzip", "objdump"])) else {
        return;
    };
    let script = "seq 400000 > numbers; $TRACER run --source lookahead --json -F 2000 -- sh -c 'gzip -9 -c numbers > /dev/null'";
    let samples = accounted(&finish(&mut stage.script("", script)));
    let in_gzip = |branch: &&Value| {
        branch["from"]["dso"]
            .as_str()
            .is_some_and(|it| it.ends_with("/gzip"))
    };
    let taken: Vec<_> = samples.iter().flat_map(branches).filter(in_gzip).collect();
    assert!(taken.len() > 1000, "{}", taken.len());

    let gzip = taken[0]["from"]["dso"].as_str().unwrap();
    let listing = succeed(Command::new("objdump").args(["-d", "--no-show-raw-insn", gzip])).stdout;
    let lines = listing
        .lines()
        .filter_map(|line| line.trim().split_once(":\t"));
    let code: HashMap<_, _> = lines
        .map(|(at, text)| (u64::from_str_radix(at, 16).unwrap(), text))
        .collect();
    for branch in taken {
        let words = code[&hex(&branch["from"]["vaddr"])].split_whitespace();
        let mut words = words.skip_while(|word| ["bnd", "notrack", "repz"].contains(word));
        let (name, target) = (
            words.next().unwrap(),
            words.next().and_then(|it| u64::from_str_radix(it, 16).ok()),
        );
        let kind = match (name, target) {
            ("ret", _) => "ret",
            ("call", Some(_)) => "call",
            ("call", None) => "ind_call",
            ("jmp", Some(_)) => "jump",
            ("jmp", None) => "ind_jump",
            _ if name.starts_with('j') => "cond",
            _ => name,
        };
        assert_eq!(branch["kind"], kind, "{branch}");
        assert!(
            target.is_none_or(|target| target == hex(&branch["to"]["vaddr"])),
            "{branch}"
        );
    }
}

#[test]
fn filters_act_in_the_kernel() {
    let Some(stage) = Stage::new() else { return };
    let fixed = compile("gcc -O1 -pthread -no-pie", "busy.c", stage.path("busy"));
    let symbols = succeed(Command::new("nm").arg(fixed)).stdout;
    let third = symbols
        .lines()
        .find_map(|line| line.strip_suffix(" t third"))
        .unwrap();
    let third = u64::from_str_radix(third, 16).unwrap();
    let cases = [
        ("-j IND_CALL,ind_jmp".to_owned(), vec![ROUND[3], ROUND[5]]),
        ("-j any_ret,u".to_owned(), vec![ROUND[2], ROUND[4]]),
        (
            format!("--range {third:#x}..{:#x}", third + 1),
            vec![ROUND[3], ROUND[4]],
        ),
        ("--symbol first".to_owned(), vec![ROUND[0], ROUND[1]]),
    ];
    for (flags, mut expected) in cases {
        let target = stage.busy("spin 60000");
        let run =
            finish(&mut stage.tracer(&format!("{RUN} {flags} -F 1000 -n 400 -p {}", target.id())));
        let samples = accounted(&run);
        let mut found = laps(&samples).concat();
        found.sort_unstable();
        found.dedup();
        expected.sort_unstable();
        assert_eq!(found, expected, "{flags}");
        assert!(
            run.summary()["branches_filtered_in_kernel"].as_u64() > Some(0),
            "{flags}"
        );
        assert!(samples.iter().all(|sample| !branches(sample).is_empty()));
    }
}

#[test]
fn a_sample_with_no_branch_left_is_not_sent() {
    let Some(stage) = Stage::new() else { return };
    let run = finish(&mut stage.tracer(&format!("{RUN} --range 0x10..0x20 -- ./busy spin 100")));
    let summary = run.summary();
    assert_eq!(accounted(&run).len(), 0);
    assert!(
        summary["filtered_in_kernel"].as_u64() > Some(10),
        "{summary}"
    );
    assert_eq!(summary["ring_bytes"], 0);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_32_bit_process_is_sampled_but_not_interpreted() {
    let Some(stage) = Stage::new() else { return };
    compile(
        "gcc -m32 -nostdlib -static",
        "busy32.S",
        stage.path("busy32"),
    );
    let run = finish(&mut stage.tracer(&format!("{RUN} -j u -F 1000 -- ./busy32")));
    let samples = accounted(&run);
    assert!(distinct(&samples, "/ip/sym").contains("_start"));
    assert_eq!(run.summary()["branches"], 0);
    assert_eq!(
        distinct([&run.summary()], "/stops/not_64_bit").len(),
        1,
        "{}",
        run.stderr
    );
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn registers_need_no_branches_and_agree_with_the_program() {
    let Some(stage) = Stage::new() else { return };
    let flags = "run --json -e cpu-clock --regs IP,rdi --user-regs all";
    let samples = accounted(&finish(
        &mut stage.tracer(&format!("{flags} -- ./busy spin 100")),
    ));
    let in_loop: Vec<_> = samples
        .iter()
        .filter(|it| ROUND.iter().any(|step| it["ip"]["sym"] == step[0]))
        .collect();
    assert!(in_loop.len() > 20);
    for sample in in_loop {
        assert_eq!(sample["regs"].as_object().unwrap().len(), 2);
        assert_eq!(sample["regs"]["ip"], sample["ip"]["addr"]);
        assert!(hex(&sample["regs"]["di"]) <= 200_000, "{sample}");
        assert_eq!(sample["regs"]["di"], sample["user_regs"]["di"]);
        assert_eq!(sample["user_regs"]["cs"], "0x33");
    }
    let listed = succeed(&mut stage.tracer("run -e cpu-clock --regs ?")).stdout;
    assert!(
        listed.starts_with("ax bx cx dx") && !listed.contains("xmm"),
        "{listed}"
    );
}

#[test]
fn text_has_no_colour_in_a_pipe_and_the_commands_output_stays_out_of_it() {
    let Some(stage) = Stage::new() else { return };
    let script = "$TRACER run --source lookahead -- sh -c 'echo greetings; ./busy spin 100'";
    let run = succeed(&mut stage.script("", script));
    assert!(
        run.stdout.contains("second") && !run.stdout.contains(['\x1b']),
        "{}",
        run.stdout
    );
    assert!(!run.stdout.contains("greetings") && run.stderr.contains("greetings"));
    assert!(
        run.stderr.contains("0 filtered, 0 lost") && run.stderr.contains("reached the depth"),
        "{}",
        run.stderr
    );
}
