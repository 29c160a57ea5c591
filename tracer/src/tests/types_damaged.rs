//! DWARF and code that no compiler would write.

use crate::datatypes::{DataTypes, Unknown};
use object::{Object, ObjectSection};

use crate::program::{ARM64_GCC, Program};

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn types_that_hold_themselves_come_to_an_end() {
    let program = Program::build("gcc", "endless_types.S").unwrap();
    let (binary, mut types) = (program.binary(), DataTypes::default());
    let mut at = |label| types.at(&binary, program.label(label));
    assert_eq!(at("own_typedef"), Err(Unknown::OpaquePointer));
    assert_eq!(at("own_member"), Err(Unknown::NoMember));
    assert_eq!(at("own_element"), Err(Unknown::NoMember));
    assert_eq!(at("own_origin"), Err(Unknown::NoVariable));
    assert_eq!(at("sound").unwrap().type_name, "\x1b[2Jword");
}

#[test]
fn random_damage_never_panics() {
    let rounds = std::env::var("TRACER_ROUNDS").map_or(100, |it| it.parse().unwrap());
    for compiler in ["gcc -gdwarf-5", &format!("{ARM64_GCC} -gdwarf-4")] {
        let Some(program) = Program::build(&format!("{compiler} -O2"), "members.c") else {
            continue;
        };
        let image = std::fs::read(&program.path).unwrap();
        let elf = object::File::parse(&*image).unwrap();
        let names = [
            ".text",
            ".debug_info",
            ".debug_abbrev",
            ".debug_loc",
            ".debug_loclists",
        ];
        let place = |name| elf.section_by_name(name)?.file_range();
        let sections = Vec::from_iter(names.into_iter().filter_map(place));
        let functions = Vec::from_iter(program.binary().symbols());
        let mut resolved = 0;
        for seed in 0..rounds {
            let (mut random, mut damaged) = (fastrand::Rng::with_seed(seed), image.clone());
            let &(start, size) = random.choice(&sections).unwrap();
            for _ in 0..1 << random.u8(..8) {
                let byte = [0, 0xff, 0x80, random.u8(..), random.u8(..)][random.usize(..5)];
                damaged[(start + random.u64(..size)) as usize] = byte;
            }
            std::fs::write(&program.path, damaged).unwrap();
            let (binary, mut types) = (program.binary(), DataTypes::default());
            for function in &functions {
                resolved += types.accesses(&binary, function.range.clone()).len() as u64;
            }
        }
        assert!(
            resolved > 5 * rounds,
            "the damage leaves too little to analyse"
        );
    }
}
