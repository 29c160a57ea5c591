//! Streams of events for the tests: from real processes, and made up around real files.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use object::{Object, ObjectSegment, ObjectSymbol};
use procfs::process::{MMPermissions, MMapPath, Process};
use tracer::binary::{Miss, Search};
use tracer::model::*;
use tracer::process::Symbolizer;
use tracer::profile::Aggregator;

pub const PID: Pid = Pid(4242);
/// Where [`whole_file`] puts a file.
pub const BASE: u64 = 0x7f00_0000_0000;

/// A running `whereami.c`, and the addresses that it gave.
pub struct Running {
    child: Child,
    pub functions: Vec<(String, RuntimeAddr)>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let pairs = line
            .split_whitespace()
            .map(|pair| pair.split_once("=0x").expect(&line));
        let functions = pairs
            .map(|(name, addr)| (name.into(), RuntimeAddr(parse_hex(addr))))
            .collect();
        Self { child, functions }
    }

    pub fn pid(&self) -> Pid {
        Pid(self.child.id() as i32)
    }

    /// Its code mappings, as a recording or a live capture gives them.
    pub fn mappings(&self, live: bool) -> Vec<Mapping> {
        let maps = Process::new(self.pid().0).unwrap().maps().unwrap();
        let code = maps
            .into_iter()
            .filter(|map| map.perms.contains(MMPermissions::EXECUTE));
        code.filter_map(|map| {
            let mut found = match &map.pathname {
                MMapPath::Path(path) if live => Mapping {
                    origin: Origin::Opened(Arc::new(File::open(path).unwrap())),
                    ..whole_file(path)
                },
                MMapPath::Path(path) => whole_file(path),
                MMapPath::Vdso if live => Mapping {
                    origin: Origin::Live,
                    ..named("[vdso]")
                },
                _ => return None,
            };
            found.task = Task::leader(self.pid());
            found.range = RuntimeAddr(map.address.0)..RuntimeAddr(map.address.1);
            found.offset = FileOffset(map.offset);
            Some(found)
        })
        .collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

pub fn parse_hex(digits: &str) -> u64 {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).expect(digits)
}

pub fn build_id(path: &Path) -> Option<BuildId> {
    let bytes = std::fs::read(path).unwrap();
    BuildId::new(object::File::parse(&*bytes).unwrap().build_id().unwrap()?)
}

/// A recorded mapping of 256 MiB at [`BASE`] in [`PID`].
pub fn named(path: impl AsRef<Path>) -> Mapping {
    Mapping {
        time: Timestamp(1),
        task: Task::leader(PID),
        mode: Mode::User,
        range: RuntimeAddr(BASE)..RuntimeAddr(BASE + (256 << 20)),
        offset: FileOffset(0),
        executable: true,
        path: path.as_ref().into(),
        build_id: None,
        digest: None,
        inode: None,
        origin: Origin::Recorded,
    }
}

/// Like [`named`], with the file's build ID.
pub fn whole_file(path: &Path) -> Mapping {
    Mapping {
        build_id: build_id(path),
        ..named(path)
    }
}

/// Gives the runtime address, under [`whole_file`], of each address that objdump shows.
pub fn loader(path: &Path) -> impl Fn(u64) -> RuntimeAddr + use<> {
    let bytes = std::fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let segments: Vec<_> = file
        .segments()
        .map(|segment| (segment.address(), segment.file_range().0))
        .collect();
    move |vaddr| {
        let (start, offset) = segments.iter().rfind(|(start, _)| *start <= vaddr).unwrap();
        RuntimeAddr(BASE + offset + vaddr - start)
    }
}

/// The address that `nm` shows for a symbol.
pub fn vaddr_of(path: &Path, name: &str) -> u64 {
    let bytes = std::fs::read(path).unwrap();
    object::File::parse(&*bytes)
        .unwrap()
        .symbol_by_name(name)
        .expect(name)
        .address()
}

/// The runtime address of a symbol under [`whole_file`].
pub fn address_of(path: &Path, name: &str) -> RuntimeAddr {
    loader(path)(vaddr_of(path, name))
}

pub fn observing(search: Search, mappings: impl IntoIterator<Item = Mapping>) -> Symbolizer {
    let mut symbolizer = Symbolizer::new(search);
    mappings
        .into_iter()
        .for_each(|mapping| symbolizer.observe(&Event::Mapping(mapping)));
    symbolizer
}

/// A user-mode sample with these branches.
pub fn sample(pid: Pid, branches: &[(RuntimeAddr, RuntimeAddr, u64)]) -> Sample {
    let event = EventInfo {
        name: "cycles".into(),
        arch: Arch::X86_64,
        source: Some(Source::Hardware),
        stack: StackKind::Consecutive,
        counters: None,
    };
    let branches = branches.iter().map(|&(from, to, flags)| Branch {
        from,
        to,
        flags: BranchFlags(flags),
    });
    Sample {
        task: Some(Task::leader(pid)),
        mode: Some(Mode::User),
        branches: branches.collect(),
        ..Sample::new(Arc::new(event))
    }
}

/// `NAME+OFFSET` for an address of a process.
pub fn lookup(symbolizer: &Symbolizer, pid: Pid, addr: RuntimeAddr) -> Result<String, Miss> {
    let place = symbolizer.space(&sample(pid, &[])).locate(addr)?;
    let symbol = symbolizer.binary(place.binary).symbol(place.offset)?;
    Ok(format!(
        "{}+{}",
        symbol.name,
        place.offset.0 - symbol.range.start.0
    ))
}

/// One instruction of `objdump -d`.
pub struct Disassembled {
    pub vaddr: u64,
    /// The heading that it is under.
    pub label: String,
    pub text: String,
}

pub fn objdump(program: &str, path: &Path, options: &[&str]) -> Vec<Disassembled> {
    let mut command = Command::new(program);
    let listing = crate::support::succeed(
        command
            .args(["-d", "--no-show-raw-insn"])
            .args(options)
            .arg(path),
    );
    let mut label = "";
    let mut all = Vec::new();
    for line in listing.stdout.lines() {
        if let Some((vaddr, text)) = line.split_once(":\t") {
            all.push(Disassembled {
                vaddr: parse_hex(vaddr.trim()),
                label: label.into(),
                text: text.into(),
            });
        } else if let Some((_, heading)) = line
            .strip_suffix(">:")
            .and_then(|line| line.split_once(" <"))
        {
            label = heading;
        }
    }
    all
}

pub fn script_command(recording: &Path, options: &str) -> Command {
    let mut command = crate::support::tracer();
    command
        .arg("script")
        .arg(recording)
        .args(options.split_whitespace());
    command
}

#[track_caller]
pub fn script(recording: &Path, options: &str) -> crate::support::Finished {
    crate::support::succeed(&mut script_command(recording, options))
}

/// The kind that a profile gives to a branch of [`PID`], from its instruction.
pub fn kind_of(symbolizer: &Symbolizer, from: RuntimeAddr, to: RuntimeAddr) -> Option<BranchKind> {
    let mut aggregator = Aggregator::default();
    aggregator.add(&Event::Sample(sample(PID, &[(from, to, 0)])), symbolizer);
    aggregator.profile(symbolizer).edges[0].kind
}
