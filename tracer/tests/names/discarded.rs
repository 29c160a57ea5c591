//! The linker leaves the DWARF of the functions that it discards at address zero, over live code.

use std::fs;

use tracer::binary::Search;

use crate::lab::Lab;

#[test]
fn live_code_never_gets_the_lines_or_the_name_of_a_discarded_function() {
    let Some(lab) = Lab::with(&["gcc", "clang-19", "ld.gold", "llvm-symbolizer-19"]) else {
        return;
    };
    let body = String::from_iter((0..900).map(|it| format!("z ^= z * {it};\n")));
    let unused = format!("volatile long z;\nvoid unused(void) {{\n{body}}}\n");
    fs::write(lab.path("unused.c"), unused).unwrap();
    for compiler in [
        "gcc -gdwarf-4",
        "gcc -gdwarf-5",
        "gcc -g -fuse-ld=gold",
        "clang-19 -g",
    ] {
        let build = format!("{compiler} -O2 -fPIE -pie -ffunction-sections -Wl,--gc-sections");
        lab.run(&format!(
            "{build} $SRC/inlining.c -o alone
             {build} unused.c $SRC/inlining.c -o other_unit
             {build} -include ./unused.c $SRC/inlining.c -o same_unit"
        ));
        // All three have the same code, and llvm-symbolizer is right only about the first.
        let mut expected = lab.expected("alone", |it| ["work", "main", "_start"].contains(&it));
        for (_, symbol, frames) in &mut expected.0 {
            // The start-up code has no DWARF.
            frames.retain(|_| symbol != "_start");
        }
        for program in ["other_unit", "same_unit"] {
            let case = format!("{compiler}, {program}");
            lab.assert_agrees(program, Search::default(), &expected, &case);
        }
    }
}
