//! The rules for each kind of instruction, on sequences that are written out for both architectures.

use crate::datatypes::DataTypes;

use crate::program::{ARM64_GCC, Program};
use crate::support;

const FILES: &str = "struct task.files +0xeb8";
const FLAGS: &str = "struct task.flags +0xec0";
const PID: &str = "struct task.pid +0xeb0";
const COUNT: &str = "struct files.count +0x0";

/// Each case with what is expected on arm64 and on x86-64.
#[track_caller]
fn check(is_precise: bool, cases: &[(&str, [&str; 2])]) {
    for (index, compiler) in [ARM64_GCC, "gcc"].into_iter().enumerate() {
        let Some(program) = Program::build(&format!("{compiler} -O2 -g"), "followed.c") else {
            continue;
        };
        let (binary, mut types) = (program.binary(), DataTypes::default());
        for (case, expected) in cases {
            let offset = program.label(&format!("{case}_at"));
            let found = match is_precise {
                true => types.at(&binary, offset),
                false => types.before(&binary, offset),
            };
            let found = found.map_or_else(|why| why.name().into(), |it| it.to_string());
            assert_eq!(found, expected[index], "{case} from {compiler}");
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn moves_loads_and_constants_keep_a_type() {
    let cases = [
        ("add", FILES),
        ("sub", FILES),
        ("shifted", PID),
        ("loaded", "struct files.open +0x8"),
        ("stepped", FLAGS),
        ("paired", COUNT),
        ("spilled", COUNT),
        ("saved", FILES),
        ("around", FILES),
        ("replaced", COUNT),
        ("atomic", FLAGS),
    ];
    check(true, &cases.map(|(case, both)| (case, [both; 2])));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn all_else_is_unknown_for_a_reason() {
    let cases = [
        ("overwritten", "overwritten"),
        ("narrowed", "overwritten"),
        ("summed", "overwritten"),
        ("implicit", "overwritten"),
        ("one_path", "overwritten"),
        ("next_round", "overwritten"),
        ("called", "after_call"),
        ("either", "conflicting_types"),
        ("beyond", "no_member"),
        ("below", "no_member"),
        ("untyped", "opaque_pointer"),
        ("declared", "opaque_pointer"),
        ("unnamed", "no_variable"),
        ("temporary", "stack_temporary"),
        ("thread", "thread_local"),
        ("no_access", "no_access"),
    ];
    check(true, &cases.map(|(case, both)| (case, [both; 2])));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn an_imprecise_sample_goes_one_step_back_along_the_control_flow() {
    let cases = [
        ("after_load", [PID; 2]),
        ("after_jump", ["no_access"; 2]),
        ("after_call", ["no_access"; 2]),
        ("after_either", ["ambiguous_skid"; 2]),
        ("loop_head", ["no_access", FLAGS]),
    ];
    check(false, &cases);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn a_declared_type_is_found_in_the_unit_that_defines_it() {
    let compiler = format!("gcc -O2 -g {}", support::source("chase.c").display());
    let program = Program::build(&compiler, "followed.c").unwrap();
    let found = DataTypes::default().at(&program.binary(), program.label("declared_at"));
    assert_eq!(found.unwrap().to_string(), "struct node.next +0x40");
}
