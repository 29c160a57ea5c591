//! One program, with its debug information packaged in each way.

use tracer::binary::Search;

use crate::lab::{Expected, Lab, assert_says};

const TOOLS: &[&str] = &[
    "gcc",
    "clang-19",
    "objcopy",
    "llvm-symbolizer-19",
    "llvm-dwp-19",
    "dwp",
    "dwz",
    "xz",
];

fn expected(lab: &Lab) -> Expected {
    lab.expected("app", |name| ["work", "main"].contains(&name))
}

#[test]
fn split_dwarf_of_c() {
    let builds = [
        ("gcc -gdwarf-5", ""),
        ("gcc -gdwarf-5 -gz -fdebug-types-section", ""),
        ("gcc -gdwarf-4", "mkdir away; mv *.dwo away"),
        ("gcc -gdwarf-4", "dwp -e app -o app.dwp; rm *.dwo"),
        ("clang-19 -gdwarf-4", ""),
        ("clang-19 -gsplit-dwarf=single", ""),
        ("clang-19", "llvm-dwp-19 -e app -o app.dwp; rm *.dwo"),
        (
            "clang-19",
            "llvm-dwp-19 -e app -o app.dwp; rm *.dwo; mkdir away; objcopy --only-keep-debug app away/x; strip app",
        ),
    ];
    for (compiler, packing) in builds {
        let Some(lab) = Lab::with(TOOLS) else { return };
        let (name, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
        let plain = flags.replace("-gsplit-dwarf=single", "");
        lab.run(&format!("{name} -O2 -g {plain} $SRC/inlining.c -o app"));
        let expected = expected(&lab);
        lab.run(&format!("{name} -O2 -g -gsplit-dwarf {flags} -c $SRC/inlining.c; {name} inlining.o -o app\n{packing}"));
        lab.assert_agrees(
            "app",
            lab.symfs("away"),
            &expected,
            &format!("{compiler}: {packing}"),
        );
    }
}

#[test]
fn split_dwarf_of_rust() {
    for mode in ["packed", "unpacked"] {
        let Some(lab) = Lab::with(&["rustc", "llvm-symbolizer-19"]) else {
            return;
        };
        let flags = format!("--edition 2024 -O -g -C split-debuginfo={mode}");
        lab.run(&format!(
            "HOME=$REAL_HOME rustc {flags} $SRC/inlining.rs -o app; ls *.dw[op]"
        ));
        let expected = lab.expected("app", |name| name == "work");
        lab.assert_agrees("app", Search::default(), &expected, mode);
    }
}

#[test]
fn split_dwarf_that_is_missing_or_of_another_build_is_told_of() {
    let Some(lab) = Lab::with(TOOLS) else { return };
    let compile = "gcc -O2 -g -gsplit-dwarf -c $SRC/inlining.c";
    lab.run(&format!("{compile}; gcc inlining.o -o app"));
    let expected = expected(&lab);
    for (change, why) in [
        (&*format!("{compile} -DWORK=other"), "is from another build"),
        ("rm *.dwo", "was not found"),
    ] {
        lab.run(change);
        let (found, notices) = lab.ask("app", Search::default(), &expected);
        assert_says(&notices, &format!("inlining.dwo {why}"));
        assert!(found.0.iter().all(|(.., frames)| frames.len() <= 1));
    }
}

#[test]
fn compressed_sections_and_debug_packages() {
    let Some(lab) = Lab::with(TOOLS) else { return };
    lab.run("gcc -O2 -g $SRC/inlining.c -o app; cp app full; gcc -O2 -g -DWORK=twin $SRC/inlining.c -o full-twin");
    let expected = expected(&lab);
    let prelude = r#"rm -rf root; cp full app; cp full-twin twin; debug=root/usr/lib/debug
        id=$(readelf -n app | awk '/Build ID/ {print $3}'); by_id=$debug/.build-id/${id::2}
        mkdir -p $by_id $debug/.dwz $debug/usr/bin $debug$PWD"#;
    let compressions = ["zlib", "zlib-gnu", "zlib-gabi", "zstd"]
        .map(|it| format!("objcopy --compress-debug-sections={it} app"));
    let layouts = [
        // Debian
        "dwz -m $debug/.dwz/app.debug -M /usr/lib/debug/.dwz/app.debug app twin
         objcopy --only-keep-debug --compress-debug-sections app $by_id/${id:2}.debug; strip app",
        // Fedora
        "dwz -m $debug/.dwz/app-1.0 -M ../../.dwz/app-1.0 app twin
         objcopy --only-keep-debug app $debug/usr/bin/app-1.0.debug; strip app
         ln -s ../../usr/bin/app-1.0.debug $by_id/${id:2}.debug",
        "dwz -5 -m shared -M shared app twin",
        "objcopy --only-keep-debug app $debug$PWD/app.debug; strip app; objcopy --add-gnu-debuglink=$debug$PWD/app.debug app",
        "objcopy --only-keep-debug app $debug/usr/bin/any-name; strip -g -x app",
        "objcopy --strip-all --keep-section='.debug_*' app",
    ];
    for packing in compressions.iter().map(String::as_str).chain(layouts) {
        lab.run(&format!("{prelude}\n{packing}"));
        lab.assert_agrees("app", lab.symfs("root"), &expected, packing);
    }
    lab.run(&format!("{prelude}\n{}; rm -r $debug/.dwz", layouts[0]));
    assert_says(
        &lab.ask("app", lab.symfs("root"), &expected).1,
        ".dwz/app.debug, which was not found",
    );
}

#[test]
fn mini_debug_info_adds_to_the_exported_names() {
    let Some(lab) = Lab::with(TOOLS) else { return };
    lab.run("gcc -O2 -g -rdynamic $SRC/inlining.c -o app");
    let expected = expected(&lab);
    let names = |all: &Expected| Vec::from_iter(all.0.iter().map(|it| it.1.clone()));
    lab.run(
        "objcopy --only-keep-debug app debug; objcopy -S -K work debug mini; xz mini; strip app",
    );
    assert_says(
        &lab.ask("app", Search::default(), &expected).1,
        "app is stripped",
    );

    lab.run("objcopy --add-section .gnu_debugdata=mini.xz app");
    let (found, _) = lab.ask("app", Search::default(), &expected);
    assert_eq!(names(&found), names(&expected));

    lab.run("head -c 100 mini.xz > cut; objcopy --update-section .gnu_debugdata=cut app");
    let (found, notices) = lab.ask("app", Search::default(), &expected);
    assert_says(&notices, ".gnu_debugdata");
    assert!(names(&found).contains(&"main".into()));
}

#[test]
fn a_stripped_function_is_one_row() {
    let Some(lab) = Lab::live(TOOLS) else { return };
    let address =
        lab.run("gcc -O2 $SRC/inlining.c -o app; nm app | awk '/ work$/ {print $1}'; strip app");
    let start = crate::world::parse_hex(address.stdout.trim());
    lab.run("tracer run --lbr -F 4000 -o a.data -- ./app");
    let name = format!("app+{start:#x}");
    // In the second view a row is a pair of functions: this one with itself, and to and from main.
    for (view, count) in [("sample", 1), ("function", 3)] {
        let rows = lab
            .run(&format!("tracer report a.data --by {view} --dso app"))
            .stdout;
        assert_eq!(
            rows.lines().filter(|it| it.contains(&name)).count(),
            count,
            "{rows}"
        );
        let unnamed = rows
            .split_whitespace()
            .filter(|it| it.starts_with("app+0x"));
        // Only main and the start-up code can be beside it.
        assert!(
            std::collections::BTreeSet::from_iter(unnamed).len() <= 4,
            "{rows}"
        );
    }
}
