//! The kernel's symbols, and privilege modes.

use std::fs;

use tracer::binary::{Miss, Search};
use tracer::model::*;

use crate::support::{compile, privileged};
use crate::world::*;

const TEXT: u64 = 0xffff_ffff_9a00_0000;

fn kernel(anchor: &str, start: u64, build_id: Option<BuildId>) -> Mapping {
    Mapping {
        task: Task::leader(Pid::KERNEL),
        mode: Mode::Kernel,
        range: RuntimeAddr(start)..RuntimeAddr(u64::MAX),
        offset: FileOffset(start),
        build_id,
        ..named(format!("[kernel.kallsyms]{anchor}"))
    }
}

#[test]
fn the_running_kernel_names_only_its_own_build() {
    if !privileged() {
        return;
    }
    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap();
    let address = |name| {
        parse_hex(
            kallsyms
                .lines()
                .find_map(|line| line.strip_suffix(name))
                .unwrap(),
        )
    };
    let (text, schedule) = (address(" T _text"), address(" T schedule"));
    let live = observing(
        Search::default(),
        [Mapping {
            origin: Origin::Live,
            ..kernel("_text", text, None)
        }],
    );
    assert_eq!(
        lookup(&live, PID, RuntimeAddr(schedule + 3)).as_deref(),
        Ok("schedule+3")
    );

    // The same build, loaded elsewhere on another boot.
    let notes = fs::read("/sys/kernel/notes").unwrap();
    let header = notes
        .windows(12)
        .position(|bytes| bytes == b"\x14\0\0\0\x03\0\0\0GNU\0")
        .unwrap();
    let moved = RuntimeAddr(TEXT + (schedule - text));
    let same = observing(
        Search::default(),
        [kernel("_text", TEXT, BuildId::new(&notes[header + 12..]))],
    );
    assert_eq!(lookup(&same, PID, moved).as_deref(), Ok("schedule+0"));

    for id in [None, BuildId::new(b"another kernel")] {
        let other = observing(Search::default(), [kernel("_text", TEXT, id)]);
        assert_eq!(lookup(&other, PID, moved), Err(Miss::NoFile));
        assert!(other.take_notices()[0].contains("[kernel.kallsyms]"));
    }
}

#[test]
fn another_kernel_is_named_by_perfs_copy_of_kallsyms_or_its_vmlinux() {
    let folder = tempfile::tempdir().unwrap();
    let entry = folder.path().join(".build-id/ab/cd");
    fs::create_dir_all(&entry).unwrap();
    fs::write(
        entry.join("kallsyms"),
        "ffffffff81000000 T _text\nffffffff81000100 t idle\n",
    )
    .unwrap();
    let search = Search {
        build_id_cache: Some(folder.path().into()),
        ..Search::default()
    };
    let symbolizer = observing(search, [kernel("_text", TEXT, BuildId::new(&[0xab, 0xcd]))]);
    assert_eq!(
        lookup(&symbolizer, PID, RuntimeAddr(TEXT + 0x104)).as_deref(),
        Ok("idle+4")
    );

    let vmlinux = compile("gcc -no-pie", "whereami.c", folder.path().join("vmlinux"));
    let search = Search {
        symfs: Some(folder.path().into()),
        ..Search::default()
    };
    let symbolizer = observing(search, [kernel("_start", TEXT, build_id(&vmlinux))]);
    let main = TEXT + vaddr_of(&vmlinux, "main") - vaddr_of(&vmlinux, "_start");
    assert_eq!(
        lookup(&symbolizer, PID, RuntimeAddr(main)).as_deref(),
        Ok("main+0")
    );
}

#[test]
fn ip_goes_by_the_mode_and_a_branch_end_by_its_address() {
    let in_module = RuntimeAddr(0xffff_ffff_c000_0000);
    let module = Mapping {
        path: "/lib/modules/6.1/xfs.ko".into(),
        range: in_module..RuntimeAddr(in_module.0 + 0x1000),
        ..kernel("", 0, None)
    };
    let symbolizer = observing(
        Search::default(),
        [module, kernel("_text", TEXT, None), named("/app")],
    );
    let names = |mode| {
        let space = symbolizer.space(&Sample {
            mode: Some(mode),
            ..sample(PID, &[])
        });
        let name = |place: Result<tracer::process::Place, Miss>| {
            Ok(symbolizer.binary(place?.binary).short_name())
        };
        let addresses = [RuntimeAddr(BASE), RuntimeAddr(TEXT), in_module];
        (
            addresses.map(|ip| name(space.locate_ip(ip))),
            addresses.map(|end| name(space.locate(end))),
        )
    };
    let (all, none) = (
        [Ok("app"), Ok("[kernel.kallsyms]"), Ok("xfs.ko")],
        Err(Miss::Unmapped),
    );
    assert_eq!(names(Mode::User), ([all[0], none, none], all));
    assert_eq!(names(Mode::Kernel), ([none, all[1], all[2]], all));
    for mode in [Mode::Hypervisor, Mode::GuestUser, Mode::GuestKernel] {
        assert_eq!(
            names(mode),
            ([Err(Miss::Foreign); 3], [Err(Miss::Foreign); 3])
        );
    }
}

#[test]
fn a_recorded_module_is_named_by_its_file_as_the_kernel_lays_it_out() {
    let folder = tempfile::tempdir().unwrap();
    let file = compile(
        "gcc -r -nostdlib -Wl,--build-id",
        "module.c",
        folder.path().join("demo.ko"),
    );
    let base = 0xffff_ffff_c012_3000;
    let module = |build_id| Mapping {
        path: file.clone(),
        offset: FileOffset(0),
        ..kernel("", base, build_id)
    };
    let symbolizer = observing(Search::default(), [module(build_id(&file))]);
    let at = |offset| lookup(&symbolizer, PID, RuntimeAddr(base + offset));
    assert_eq!(at(1).as_deref(), Ok("early+1"));
    assert_eq!(at(vaddr_of(&file, "hot")).as_deref(), Ok("hot+0"));
    assert_eq!(at(0x80), Err(Miss::NoSymbol));
    assert_eq!(at(0x102).as_deref(), Ok("rare+2"));

    let other = observing(Search::default(), [module(BuildId::new(b"another build"))]);
    assert_eq!(lookup(&other, PID, RuntimeAddr(base)), Err(Miss::NoFile));
}

#[test]
fn a_kernel_whose_addresses_were_hidden_claims_no_others() {
    let module = Mapping {
        path: "/pata.ko".into(),
        range: RuntimeAddr(0)..RuntimeAddr(0x3000),
        ..kernel("", 0, None)
    };
    let symbolizer = observing(Search::default(), [kernel("_text", 0, None), module]);
    let at = |addr| lookup(&symbolizer, PID, RuntimeAddr(addr));
    assert_eq!(
        [at(0), at(BASE)],
        [Err(Miss::Unmapped), Err(Miss::Unmapped)]
    );
    assert_eq!(at(TEXT), Err(Miss::Restricted));
}
