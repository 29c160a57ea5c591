//! BOLT's result is fit to ship: it survives packaging, and it replaces nothing unchecked.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::optimize::{folder_with_app, is_reordered, suitable_app, write_script};
use crate::support::{self, fail, installed, succeed};
use crate::{command, run, shell};

const OPTIMIZE: &str = "tracer optimize --tool llvm-bolt-19";

/// What the kernel and the dynamic linker harden a file by.
fn hardening(here: &Path, file: &str) -> String {
    let headers = "$1 == \"Type:\" || /BIND_NOW/; /GNU_STACK|GNU_RELRO/ {print $1, $3, $6, $7, $8}";
    shell(here, &format!("readelf -hldW {file} | awk '{headers}'")).stdout
}

/// Optimizes `binary`, and runs `./app` with the result after each way of stripping it.
fn assert_survives_packaging(here: &Path, binary: &str, build: &str) {
    let (output, hardened) = (run(here, "./app"), hardening(here, binary));
    assert!(
        output.contains("caught 20") && hardened.contains("GNU_STACK"),
        "{output}{hardened}"
    );
    run(
        here,
        &format!("{OPTIMIZE} -o fast --binary {binary} -- ./app"),
    );
    run(here, "objcopy --only-keep-debug fast fast.debug");
    let hot = "nm fast.debug | awk '/churn/ && !/cold|org/ {print $1}' | addr2line -e fast.debug";
    let line = shell(here, hot).stdout;
    assert!(line.contains("tests/programs/"), "{build}: {line}");
    let offset_of_code = |file| {
        shell(
            here,
            &format!("objdump -hj .text {file} | tail -2 | cut -c6-"),
        )
        .stdout
    };
    for strip in [
        "true",
        "strip",
        "llvm-strip-19",
        "eu-strip",
        "objcopy --add-gnu-debuglink=fast.debug",
    ] {
        // llvm-strip refuses what GNU ld makes of `-static --emit-relocs`, with or without BOLT.
        if strip.starts_with("llvm") && build.contains("-static") {
            continue;
        }
        shell(here, &format!("cp fast {binary} && {strip} {binary}"));
        assert_eq!(run(here, "./app"), output, "{build}, {strip}");
        assert_eq!(hardening(here, binary), hardened, "{build}, {strip}");
        assert_eq!(
            offset_of_code(binary),
            offset_of_code("fast"),
            "{build}, {strip}"
        );
    }
}

#[test]
fn the_result_unwinds_and_keeps_its_hardening_after_strip() {
    if !installed(&["g++", "ld.lld", "llvm-strip-19", "eu-strip"]) {
        return;
    }
    for (flags, binary) in [
        ("-pie -Wl,-z,now", "app"),
        ("-fno-pie -no-pie", "app"),
        ("-fuse-ld=lld", "app"),
        ("-static -Wl,--eh-frame-hdr", "app"),
        ("-shared -fPIC -DLIBRARY", "libthrows.so"),
        ("-shared -fPIC -DLIBRARY -fuse-ld=lld", "libthrows.so"),
    ] {
        let Some(folder) = suitable_app() else { return };
        let here = folder.path();
        let build =
            format!("g++ -O2 -g -fno-reorder-blocks-and-partition -Wl,--emit-relocs {flags}");
        support::compile(&build, "throws.cpp", here.join(binary));
        if binary != "app" {
            fs::copy(support::source("throws.cpp"), here.join("main.cpp")).unwrap();
            run(here, "g++ -O2 -DCALLER main.cpp ./libthrows.so -o app");
        }
        assert_survives_packaging(here, binary, flags);
        // The kernel looks for a build ID only in the first page, where a static program has no room.
        let notes = shell(
            here,
            "objdump -hj .note.gnu.build-id fast | awk '/build-id/ {print $6}'",
        );
        assert!(
            notes.stdout.starts_with("00000") || flags.contains("-static"),
            "{flags}: {notes:?}"
        );
    }
}

#[test]
fn what_bolt_would_break_or_hang_on_is_refused_or_left_out() {
    let Some(folder) = folder_with_app("gcc -O2 -g -gz -Wl,--emit-relocs") else {
        return;
    };
    let here = folder.path();
    let said = succeed(&mut command(here, &format!("{OPTIMIZE} -o fast -- ./app"))).stderr;
    assert!(
        said.contains("without -gz") && is_reordered(here, "fast"),
        "{said}"
    );
    support::compile(
        "g++ -O2 -static -Wl,--emit-relocs",
        "throws.cpp",
        here.join("app"),
    );
    let said = fail(&mut command(here, &format!("{OPTIMIZE} -o fast -- ./app")));
    assert!(said.contains("-Wl,--eh-frame-hdr"), "{said}");
}

#[test]
fn a_rust_program_still_catches_its_panics() {
    if !installed(&["rustc", "llvm-strip-19", "eu-strip"]) {
        return;
    }
    let Some(folder) = suitable_app() else { return };
    let build = "rustc -O -Cdebuginfo=1 -Clink-arg=-Wl,--emit-relocs";
    support::compile(build, "panics.rs", folder.path().join("app"));
    assert_survives_packaging(folder.path(), "app", build);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn an_interpreter_is_optimized_but_for_its_computed_gotos_and_tracer_says_so() {
    for flags in ["-pie", "-pie -Wl,-z,pack-relative-relocs"] {
        let Some(folder) = suitable_app() else { return };
        let here = folder.path();
        let build = format!("gcc -O2 -Wl,--emit-relocs {flags}");
        support::compile(&build, "dispatch.c", here.join("app"));
        let said = succeed(&mut command(here, &format!("{OPTIMIZE} -o fast -- ./app"))).stderr;
        let left = Vec::from_iter(said.lines().filter(|it| it.contains("could not optimize")));
        assert!(
            matches!(left[..], [it] if it.contains("dispatch") && it.contains("computed goto")),
            "{said}"
        );
        assert!(is_reordered(here, "fast"));
        assert_eq!(run(here, "./fast"), run(here, "./app"));
    }
}

#[test]
fn a_kill_during_the_comparison_costs_neither_the_earlier_result_nor_the_recording() {
    let Some(folder) = suitable_app() else { return };
    let here = folder.path();
    fs::write(here.join("fast"), "earlier").unwrap();
    write_script(
        &here.join("work"),
        "[ -e ran ] && kill -9 $PPID; touch ran; exec ./app",
    );
    let mut optimize = command(
        here,
        "tracer optimize -o fast --binary app --compare 2 -- ./work",
    );
    let killed = support::finish(optimize.env("TMPDIR", here));
    assert!(
        killed.code.is_none() && killed.stderr.contains("running each"),
        "{killed:?}"
    );
    assert_eq!(fs::read_to_string(here.join("fast")).unwrap(), "earlier");
    let recording = shell(here, "ls fast.*.data").stdout;
    run(here, &format!("tracer optimize -o fast {recording}"));
    assert!(is_reordered(here, "fast"));
}

#[test]
fn compare_puts_a_library_where_the_program_looks_for_it() {
    let Some(folder) = folder_with_app("gcc -O2 -shared -fPIC -DLIBRARY -Wl,--emit-relocs") else {
        return;
    };
    let here = folder.path();
    fs::copy(support::source("skewed.c"), here.join("main.c")).unwrap();
    shell(
        here,
        "mkdir bin lib && mv app lib/libskewed.so && echo 'long churn(void) { return 1; }' > wrong.c
         gcc -shared wrong.c -o wrong.so
         gcc -DCALLER -O2 main.c -Llib -lskewed -Wl,-rpath,'$ORIGIN/../lib' -o bin/app",
    );
    let original = fs::read(here.join("lib/libskewed.so")).unwrap();
    let compare = "tracer optimize -o fast.so --binary lib/libskewed.so --compare 2";
    write_script(
        &here.join("tool"),
        "[ $1 = --version ] || cat wrong.so > \"${3#-o=}\"",
    );
    let said = fail(&mut command(
        here,
        &format!("{compare} --tool ./tool -- bin/app"),
    ));
    assert!(
        said.contains("output differs") && !here.join("fast.so").exists(),
        "{said}"
    );
    let agreed = run(here, &format!("{compare} -- bin/app"));
    assert!(agreed.contains("status and output agree"), "{agreed}");
    assert_eq!(fs::read(here.join("lib/libskewed.so")).unwrap(), original);
}

#[test]
fn a_server_whose_file_was_replaced_is_read_through_its_process() {
    let Some(folder) = folder_with_app("gcc -O2 -Wl,--emit-relocs -DROUNDS=1000000000") else {
        return;
    };
    let here = folder.path();
    let mut child = Command::new(here.join("app")).spawn().unwrap();
    shell(here, "rm app && cp /bin/true app");
    let attach = format!("tracer optimize -o fast -d 1s -p {}", child.id());
    let attached = support::finish(&mut command(here, &attach));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(attached.code, Some(0), "{attached:?}");
    assert!(is_reordered(here, "fast"));
}

#[test]
fn the_privileges_that_the_result_lacks_are_named() {
    let Some(folder) = suitable_app().filter(|_| installed(&["setcap"])) else {
        return;
    };
    let here = folder.path();
    run(here, "tracer run --lbr -o app.data -- ./app");
    shell(here, "chmod g+s app && setcap cap_net_raw+p app");
    let said = succeed(&mut command(here, "tracer optimize -o fast app.data")).stderr;
    for (privilege, is_named) in [
        ("set-group-ID", true),
        ("capabilities", true),
        ("set-user-ID", false),
    ] {
        assert_eq!(said.contains(privilege), is_named, "{said}");
    }
}

#[test]
fn compare_needs_no_more_privileges_than_recording_does() {
    let Some(folder) = suitable_app().filter(|_| installed(&["setpriv", "setcap"])) else {
        return;
    };
    let here = folder.path();
    succeed(
        command(here, "cp")
            .arg(support::tracer().get_program())
            .arg("tracer"),
    );
    shell(here, "chmod 777 . && setcap cap_bpf,cap_perfmon+ep tracer");
    let as_nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let agreed = run(
        here,
        &format!("{as_nobody} ./tracer optimize -o fast --compare 2 -- ./app"),
    );
    assert!(agreed.contains("status and output agree"), "{agreed}");
}
