//! Finding the right file, and the right address in it.

use std::fs;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::{TempDir, tempdir};
use tracer::analysis::Location;
use tracer::binary::{Miss, Search};
use tracer::model::*;

use crate::support::{compile, installed, succeed};
use crate::world::*;

fn whereami(options: &str) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let program = compile(
        &format!("gcc -O1 {options}"),
        "whereami.c",
        folder.path().join("où suis-je"),
    );
    (folder, program)
}

fn assert_layouts(layouts: &[&str]) {
    for options in layouts {
        let (_folder, program) = whereami(options);
        let running = Running::start(&mut Command::new(&program));
        let symbolizer = observing(Search::default(), running.mappings(true));
        for (name, addr) in &running.functions {
            let found = lookup(&symbolizer, running.pid(), RuntimeAddr(addr.0 + 1));
            assert_eq!(found, Ok(format!("{name}+1")), "{options}");
        }
        let main = symbolizer
            .space(&sample(running.pid(), &[]))
            .locate(running.functions[1].1)
            .unwrap();
        assert_eq!(
            symbolizer.binary(main.binary).vaddr(main.offset),
            Ok(Vaddr(vaddr_of(&program, "main")))
        );

        let calls = objdump("objdump", &program, &["--disassemble=main"]);
        let calls = calls
            .iter()
            .filter_map(|line| line.text.strip_prefix("call")?.split_whitespace().next());
        let (symbolizer, load) = (
            observing(Search::default(), [whole_file(&program)]),
            loader(&program),
        );
        let stubs: Vec<_> = calls
            .map(|target| lookup(&symbolizer, PID, load(parse_hex(target))).unwrap())
            .collect();
        let called = ["dlopen", "dlsym", "dlsym", "printf", "fflush", "getc"];
        assert_eq!(
            stubs,
            called.map(|name| format!("{name}@plt+0")),
            "{options}"
        );
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs x86-64")]
fn gnu_ld_layouts() {
    assert_layouts(&[
        "-pie",
        "-no-pie",
        "-pie -Wl,-z,max-page-size=0x200000",
        "-pie -Wl,-z,noseparate-code,-z,now",
        "-pie -fcf-protection -Wl,-z,ibtplt",
    ]);
}

#[test]
fn lld_layouts() {
    if installed(&["ld.lld"]) {
        assert_layouts(&[
            "-fuse-ld=lld -pie",
            "-fuse-ld=lld -no-pie",
            "-fuse-ld=lld -Wl,-z,max-page-size=0x10000",
        ]);
    }
}

#[test]
fn mold_layouts() {
    if installed(&["mold"]) {
        assert_layouts(&["-fuse-ld=mold -pie", "-fuse-ld=mold -no-pie"]);
    }
}

#[test]
fn arm64_symbols_and_stubs_are_those_of_objdump() {
    if !installed(&["aarch64-linux-gnu-gcc"]) {
        return;
    }
    let folder = tempdir().unwrap();
    let program = compile(
        "aarch64-linux-gnu-gcc -O1",
        "whereami.c",
        folder.path().join("arm"),
    );
    let (symbolizer, load) = (
        observing(Search::default(), [whole_file(&program)]),
        loader(&program),
    );
    let mut listing = objdump("aarch64-linux-gnu-objdump", &program, &[]);
    listing
        .retain(|line| line.label.ends_with("@plt") || ["main", "first"].contains(&&*line.label));
    assert!(listing.len() > 50);
    for line in listing {
        let found = lookup(&symbolizer, PID, load(line.vaddr)).unwrap();
        assert_eq!(found.split('+').next().unwrap(), line.label);
    }
}

#[test]
fn a_live_file_keeps_its_symbols_when_it_is_replaced_and_its_process_is_gone() {
    let (_folder, program) = whereami("");
    let running = Running::start(&mut Command::new(&program));
    let (pid, first) = (running.pid(), running.functions[0].1);
    let mut symbolizer = observing(Search::default(), running.mappings(true));
    drop(running);
    symbolizer.observe(&Event::Exit {
        time: Timestamp(2),
        task: Task::leader(pid),
    });
    fs::remove_file(&program).unwrap();
    compile("gcc -O1 -DNAME=second", "whereami.c", &program);
    assert_eq!(lookup(&symbolizer, pid, first).as_deref(), Ok("first+0"));

    let unopened = observing(
        Search::default(),
        [Mapping {
            origin: Origin::Live,
            ..named(&program)
        }],
    );
    assert_eq!(
        lookup(&unopened, PID, address_of(&program, "second")),
        Err(Miss::NoFile)
    );
}

#[test]
fn a_recorded_file_is_found_by_build_id_alone() {
    let (folder, program) = whereami("");
    let (mapping, first) = (whole_file(&program), address_of(&program, "first"));
    let id = mapping.build_id.unwrap().to_string();
    let original = fs::read(&program).unwrap();
    compile("gcc -O1 -DNAME=second", "whereami.c", &program);

    let symbolizer = observing(Search::default(), [mapping.clone()]);
    assert_eq!(lookup(&symbolizer, PID, first), Err(Miss::WrongBuild));
    let notices = symbolizer.take_notices();
    assert!(
        matches!(&notices[..], [only] if only.contains(&id) && only.contains("--symfs")),
        "{notices:?}"
    );

    let copies = [
        program.strip_prefix("/").unwrap().to_owned(),
        program.file_name().unwrap().into(),
        format!(".build-id/{}/{}/elf", &id[..2], &id[2..]).into(),
    ];
    for (index, copy) in copies.iter().enumerate() {
        let root = folder.path().join(index.to_string());
        fs::create_dir_all(root.join(copy).parent().unwrap()).unwrap();
        fs::write(root.join(copy), &original).unwrap();
        let search = Search {
            symfs: Some(root.clone()),
            build_id_cache: Some(root),
            files: Vec::new(),
        };
        let symbolizer = observing(search, [mapping.clone()]);
        assert_eq!(
            lookup(&symbolizer, PID, first).as_deref(),
            Ok("first+0"),
            "{copy:?}"
        );
        assert_eq!(symbolizer.take_notices(), [""; 0]);
    }
}

pub fn split_debug(program: &Path) -> PathBuf {
    let debug = program.with_extension("debug");
    succeed(
        Command::new("objcopy")
            .args(["--only-keep-debug", "--compress-debug-sections"])
            .args([program, &debug]),
    );
    succeed(
        Command::new("objcopy")
            .args(["--strip-all", "--add-gnu-debuglink"])
            .args([&debug, program]),
    );
    debug
}

#[test]
fn a_stripped_binary_gets_names_and_lines_from_its_own_debug_file() {
    for options in ["-g", "-gdwarf-4 -Wl,--build-id=none"] {
        let (_folder, program) = whereami(options);
        let first = address_of(&program, "first");
        let debug = split_debug(&program);
        let symbolizer = observing(Search::default(), [whole_file(&program)]);
        let place = symbolizer.space(&sample(PID, &[])).locate(first).unwrap();
        let found = Location::of(&symbolizer, place, true);
        assert_eq!(found.to_string(), "first");
        assert_eq!(
            found.source().unwrap(),
            "whereami.c:12 in square < whereami.c:14"
        );

        compile(
            &format!("gcc -O1 {options} -DNAME=second"),
            "whereami.c",
            debug,
        );
        let symbolizer = observing(Search::default(), [whole_file(&program)]);
        assert_eq!(lookup(&symbolizer, PID, first), Err(Miss::NoSymbol));
        assert!(
            symbolizer
                .take_notices()
                .iter()
                .any(|notice| notice.contains("another build"))
        );
    }
}

#[test]
fn a_debug_file_alone_gives_names() {
    for options in ["-pie", "-no-pie"] {
        let (_folder, program) = whereami(options);
        let running = Running::start(&mut Command::new(&program));
        let (mappings, pid, first) = (
            running.mappings(false),
            running.pid(),
            running.functions[0].1,
        );
        drop(running);
        let files = vec![split_debug(&program)];
        fs::remove_file(&program).unwrap();
        let symbolizer = observing(
            Search {
                files,
                ..Search::default()
            },
            mappings,
        );
        assert_eq!(lookup(&symbolizer, pid, first).as_deref(), Ok("first+0"));
    }
}

#[test]
fn what_is_no_regular_file_is_not_opened() {
    let folder = tempdir().unwrap();
    let [fifo, device] = ["fifo", "device"].map(|name| folder.path().join(name));
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    symlink("/dev/null", &device).unwrap();
    for path in [&fifo, &device, folder.path()] {
        let symbolizer = observing(Search::default(), [named(path)]);
        assert_eq!(
            lookup(&symbolizer, PID, RuntimeAddr(BASE)),
            Err(Miss::BadFile)
        );
        assert!(symbolizer.take_notices()[0].ends_with("not a regular file"));
    }
}

#[test]
fn a_section_past_the_limit_is_refused() {
    use object::{Object, ObjectSection};
    let (_folder, program) = whereami("");
    let (bytes, first) = (fs::read(&program).unwrap(), address_of(&program, "first"));
    let index = object::File::parse(&*bytes)
        .unwrap()
        .section_by_name(".symtab")
        .unwrap()
        .index()
        .0 as u64;
    let size_field = u64::from_le_bytes(bytes[0x28..0x30].try_into().unwrap()) + 64 * index + 32;
    let mapping = whole_file(&program);
    let file = fs::File::options().write(true).open(&program).unwrap();
    file.write_all_at(&(3u64 << 30).to_le_bytes(), size_field)
        .unwrap();
    file.set_len(4 << 30).unwrap();
    let symbolizer = observing(Search::default(), [mapping]);
    assert_eq!(lookup(&symbolizer, PID, first), Err(Miss::NoSymbol));
    assert!(symbolizer.take_notices()[0].ends_with("past the limit of 2 GiB"));
}

#[test]
fn damaged_files_give_misses_and_no_panic() {
    let (_folder, program) = whereami("-g -Wl,-z,noseparate-code");
    let (whole, first) = (fs::read(&program).unwrap(), address_of(&program, "first"));
    let mut random = fastrand::Rng::with_seed(7);
    let mut named_right = 0;
    for round in 0..1500 {
        let mut bytes = whole.clone();
        for _ in 0..12 {
            let at = random.usize(..bytes.len() - 8);
            bytes[at..at + random.usize(1..8)].fill(random.choice([0, 1, 0x7f, 0xff]).unwrap());
        }
        fs::write(&program, &bytes).unwrap();
        let symbolizer = observing(Search::default(), [named(&program)]);
        let place = symbolizer.space(&sample(PID, &[])).locate(first).unwrap();
        if round % 10 == 0 {
            // Cut short after it was opened.
            let _ = symbolizer.binary(place.binary).arch();
            fs::write(&program, &bytes[..random.usize(..bytes.len())]).unwrap();
        }
        kind_of(&symbolizer, first, first);
        named_right += usize::from(Location::of(&symbolizer, place, true).to_string() == "first");
    }
    assert!((500..1500).contains(&named_right), "{named_right}");
}

#[test]
fn a_recorded_file_that_was_deleted_is_had_from_its_running_process() {
    let (_folder, program) = whereami("");
    let running = Running::start(&mut Command::new(&program));
    let mappings = running.mappings(false);
    fs::remove_file(&program).unwrap();
    let symbolizer = observing(Search::default(), mappings);
    let found = lookup(&symbolizer, running.pid(), running.functions[0].1);
    assert_eq!(found.as_deref(), Ok("first+0"));
}

#[test]
fn an_open_file_that_is_overwritten_lends_no_names_but_a_touched_one_does() {
    for (options, parsed_first) in [("", false), ("", true), ("-Wl,--build-id=none", true)] {
        let (folder, program) = whereami(options);
        let first = address_of(&program, "first");
        let other = compile(
            &format!("gcc -O1 {options} -DNAME=other"),
            "whereami.c",
            folder.path().join("other"),
        );
        let opened = || {
            let origin = Origin::Opened(fs::File::open(&program).unwrap().into());
            let symbolizer = observing(
                Search::default(),
                [Mapping {
                    origin,
                    ..whole_file(&program)
                }],
            );
            if parsed_first {
                symbolizer.binaries().next().unwrap().arch().unwrap();
            }
            symbolizer
        };
        if options.is_empty() {
            let touched = opened();
            fs::File::open(&program)
                .unwrap()
                .set_modified(std::time::UNIX_EPOCH)
                .unwrap();
            assert_eq!(lookup(&touched, PID, first).as_deref(), Ok("first+0"));
        }
        let overwritten = opened();
        fs::copy(other, &program).unwrap();
        assert!(
            lookup(&overwritten, PID, first).is_err(),
            "{options} {parsed_first}"
        );
        assert!(!overwritten.take_notices().is_empty());
    }
}

#[test]
fn names_that_stay_in_the_file_are_read_whole() {
    let folder = tempdir().unwrap();
    let name = |index: usize| format!("f{index}{}", "x".repeat(index * 5));
    let functions = (0..800).map(|index| {
        format!(
            ".type {0}, @function; {0}: ret; .size {0}, 1\n",
            name(index)
        )
    });
    let (source, library) = (folder.path().join("many.s"), folder.path().join("many.so"));
    fs::write(&source, String::from_iter(functions)).unwrap();
    succeed(
        Command::new("gcc")
            .args(["-shared", "-nostdlib", "-o"])
            .args([&library, &source]),
    );
    let symbolizer = observing(Search::default(), [whole_file(&library)]);
    let first = address_of(&library, "f0").0;
    for index in 0..800 {
        assert_eq!(
            lookup(&symbolizer, PID, RuntimeAddr(first + index as u64)),
            Ok(name(index) + "+0")
        );
    }
    let all = symbolizer.binaries().next().unwrap().symbols();
    assert!(all.map(|symbol| symbol.name.clone()).eq((0..800).map(name)));
}

#[test]
fn a_page_of_the_kernels_is_no_missing_file() {
    let symbolizer = observing(Search::default(), [named("[vsyscall]")]);
    let found = lookup(&symbolizer, PID, RuntimeAddr(BASE));
    assert_eq!(found, Err(Miss::NoCode));
    assert_eq!(symbolizer.take_notices(), [""; 0]);
}
