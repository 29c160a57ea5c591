//! Memory that look-ahead must not read, or must not misread.

use std::fs;
use std::process::Command;

use crate::rig;
use crate::support::{compile, hazards, succeed};

#[test]
fn a_device_is_never_read() {
    let _pmu = rig::pmu("intel");
    let card = compile("gcc -O2 -pthread", "card.c", "/run/card");
    let options = "run --source lookahead -e cpu-clock:u --json -F 300 --mem -g --";
    let run = succeed(rig::tracer(options).arg(card));
    hazards::assert_card_was_never_read(&run.json_lines(), &run.stderr);
    assert!(
        run.summary()["stops"]["device"].as_u64() > Some(0),
        "{}",
        run.stderr
    );
}

#[test]
fn every_kind_of_memory_is_read_rightly_or_not_at_all() {
    const KINDS: &str = "secret huge high swapped copied unmapped";
    let _pmu = rig::pmu("intel");
    // `high` is above 47 bits, where only five levels of page tables reach.
    let program = compile("gcc -O2 -pthread", "memory_kinds.c", "/run/kinds");
    fs::write("/proc/sys/vm/nr_hugepages", "1").unwrap();
    succeed(Command::new("sh").args(["-c", "mkswap /dev/ram0 && swapon /dev/ram0"]));
    let options = "run --source lookahead -e cpu-clock:u --json -F 300 --no-retrace --";
    let run = succeed(rig::tracer(options).arg(program).args(KINDS.split(' ')));
    let statistics = fs::read_to_string("/proc/vmstat").unwrap();
    succeed(Command::new("swapoff").arg("/dev/ram0"));
    assert!(
        !statistics.contains("\npswpout 0\n"),
        "nothing was swapped out"
    );
    hazards::assert_no_value_was_made_up(&run.json_lines(), KINDS);
}
