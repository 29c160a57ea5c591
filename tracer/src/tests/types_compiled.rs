//! What real compilers make of C, C++ and Rust, against the lists in the programs' comments.

use std::collections::BTreeSet;

use crate::datatypes::DataTypes;

use crate::program::{ARM64_GCC, Program};
use crate::support;

#[track_caller]
fn check(compiler: &str, source: &str) {
    let Some(program) = Program::build(compiler, source) else {
        return;
    };
    let (binary, mut types) = (program.binary(), DataTypes::default());
    let text = std::fs::read_to_string(support::source(source)).unwrap();
    let lists = text
        .lines()
        .filter_map(|line| line.strip_prefix("// ")?.split_once(": "));
    let (mut functions, mut faults) = (0, Vec::new());
    for (function, expected) in lists {
        let symbol = binary.symbols().find(|it| it.name == function);
        let accesses = types.accesses(&binary, symbol.expect(function).range.clone());
        // Without optimization every variable is on the stack, and is touched as well.
        let kept = accesses.iter().map(|(_, access)| access).filter(|access| {
            let name = access.variable.as_ref();
            !compiler.contains("-O0")
                || name.is_none_or(|name| {
                    expected.contains(&format!(" {name};"))
                        || expected.ends_with(&format!(" {name}"))
                })
        });
        let found = BTreeSet::from_iter(kept.map(|it| it.to_string().replace("long int", "long")));
        if found != expected.split("; ").map(String::from).collect() {
            faults.push(format!("{function}: {found:?} instead of {expected}"));
        }
        functions += 1;
    }
    assert!(
        functions > 0 && faults.is_empty(),
        "{compiler}\n{}",
        faults.join("\n")
    );
}

#[test]
fn gcc_with_dwarf_4_and_5() {
    check("gcc -O2 -gdwarf-5", "members.c");
    check("gcc -O2 -gdwarf-4", "members.c");
}

#[test]
fn clang_with_dwarf_4_and_5() {
    check("clang-19 -O2 -gdwarf-5", "members.c");
    check("clang-19 -O2 -gdwarf-4", "members.c");
}

#[test]
fn arm64_with_dwarf_4_and_5() {
    check(&format!("{ARM64_GCC} -O2 -gdwarf-5"), "members.c");
    check(
        &format!("{ARM64_GCC} -O2 -gdwarf-4 -fno-pie -no-pie"),
        "members.c",
    );
}

#[test]
fn arm64_from_clang() {
    check("clang-19 --target=aarch64-linux-gnu -O2 -g", "members.c");
}

#[test]
fn fixed_addresses_and_frame_pointers() {
    check(
        "gcc -O2 -g -fno-pie -no-pie -fno-omit-frame-pointer",
        "members.c",
    );
}

#[test]
fn a_library_reaches_its_globals_through_the_got() {
    check("gcc -O2 -g -fPIC -shared", "members.c");
    check(&format!("{ARM64_GCC} -O2 -g -fPIC -shared"), "members.c");
}

#[test]
fn link_time_optimization_and_type_units() {
    check("gcc -O2 -g -flto -fPIC -shared", "members.c");
    check("gcc -O2 -gdwarf-4 -fdebug-types-section", "members.c");
    check("gcc -O2 -gdwarf-5 -fdebug-types-section -gz", "members.c");
}

#[test]
fn without_optimization() {
    check("gcc -O0 -g", "members.c");
}

#[test]
fn classes_and_namespaces() {
    check("g++ -O2 -g", "members.cpp");
    check("clang-19 -O2 -gdwarf-4 -fstandalone-debug", "members.cpp");
}

#[test]
fn rust() {
    let rustc = "rustc --edition=2024 --crate-type=cdylib -Copt-level=2 -g";
    check(&format!("{rustc} -Cdwarf-version=4"), "members.rs");
    check(&format!("{rustc} -Cdwarf-version=5"), "members.rs");
}
