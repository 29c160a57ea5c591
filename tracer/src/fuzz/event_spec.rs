//! What `-e` takes, and the other lists that a user types.

use std::collections::BTreeMap;

use crate::model::Arch;
use crate::pmu::{BranchTypes, CallGraph, EventSpec, Machine, Pmu, RegisterList, parse_cpu_list};

fn machine() -> Machine {
    let table = |pairs: &[(&str, &str)]| {
        BTreeMap::from_iter(pairs.iter().map(|&(key, value)| (key.into(), value.into())))
    };
    let pmu = Pmu {
        name: "cpu".into(),
        type_: 4,
        formats: table(&[
            ("event", "config:0-7,32-35"),
            ("umask", "config:8-15"),
            ("edge", "config:18"),
            ("ldlat", "config1:0-15"),
        ]),
        events: table(&[("branch-brs", "event=0xc4")]),
        ..Pmu::default()
    };
    Machine {
        arch: Arch::X86_64,
        cpus: parse_cpu_list("0-1").unwrap(),
        pmus: vec![pmu],
        max_frequency: 100_000,
        paranoid: 2,
        shows_kernel_addresses: true,
    }
}

/// Returns whether the input named an event that the machine has.
pub fn check(data: &[u8]) -> bool {
    let text = String::from_utf8_lossy(data);
    drop(text.parse::<BranchTypes>());
    drop(text.parse::<RegisterList>());
    drop(text.parse::<CallGraph>());
    drop(parse_cpu_list(&text));

    let (machine, mut known) = (machine(), false);
    for event in EventSpec::parse_list(&text).unwrap_or_default() {
        // A recording names its event so, and people paste that back in any letter case.
        let shown = event.to_string();
        for typed in [shown.to_ascii_uppercase(), format!(" {shown}\r\n"), shown] {
            assert_eq!(typed.parse().ok().as_ref(), Some(&event));
        }
        known |= event.attr(machine.pmus.first(), &machine).is_ok();
    }
    known
}
