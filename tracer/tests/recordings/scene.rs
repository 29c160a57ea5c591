//! Scripted recordings of `programs/branchy.S`, for tests that must know every count.

#![allow(
    dead_code,
    reason = "the tests of recordings and of reports each use a part of this"
)]

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectSegment, ObjectSymbol};
use tempfile::TempDir;
use tracer::abi::attr::{Attr, BranchSampleType, SampleType};
use tracer::model::*;
use tracer::perfdata::Writer;

use crate::support;

pub const TASK: Task = Task::leader(Pid(41));

const PERF_TYPE_SOFTWARE: u32 = 1;

pub fn event(stack: StackKind) -> Arc<EventInfo> {
    Arc::new(EventInfo {
        name: "cpu-clock".into(),
        arch: Arch::X86_64,
        source: Some(Source::Hardware),
        stack,
        counters: None,
    })
}

pub fn attr() -> Attr {
    use SampleType as S;
    Attr {
        type_: PERF_TYPE_SOFTWARE,
        sample_period: 1000,
        sample_type: S::IP | S::TID | S::TIME | S::CPU | S::PERIOD | S::BRANCH_STACK,
        branch_sample_type: BranchSampleType::ANY | BranchSampleType::USER,
        ..Attr::default()
    }
}

pub fn write(path: &Path, attr: Attr, event: &Arc<EventInfo>, events: &[Event]) {
    let mut writer = Writer::file(
        File::create(path).unwrap(),
        attr,
        event.clone(),
        Default::default(),
    )
    .unwrap();
    events.iter().for_each(|event| writer.event(event).unwrap());
    writer.finish().unwrap();
}

pub fn sample(event: &Arc<EventInfo>, time: u64, ip: RuntimeAddr, branches: Vec<Branch>) -> Sample {
    Sample {
        time: Some(Timestamp(time)),
        task: Some(TASK),
        cpu: Some(1),
        mode: Some(Mode::User),
        ip: Some(ip),
        period: Some(1000),
        branches,
        ..Sample::new(event.clone())
    }
}

/// The last entry of a call stack that was cut short.
pub const CUT: RuntimeAddr = RuntimeAddr(0xc07);

/// A function of the program, and an offset in it.
pub type Spot = (&'static str, u64);

pub const SKIP: [Spot; 2] = [("spin", 9), ("spin", 18)];
pub const CALL: [Spot; 2] = [("spin", 11), ("leaf", 0)];
pub const RETURN: [Spot; 2] = [("leaf", 1), ("spin", 16)];
pub const REPEAT: [Spot; 2] = [("spin", 22), ("spin", 6)];

/// The taken branches of `spin`, oldest first, if its indirect call goes to these in turn.
pub fn path_through(targets: [&'static str; 4]) -> Vec<[Spot; 2]> {
    let mut path = Vec::new();
    for (round, target) in targets.into_iter().enumerate() {
        path.extend(if round % 2 == 0 {
            vec![SKIP]
        } else {
            vec![CALL, RETURN]
        });
        path.extend([
            [("spin", 18), (target, 0)],
            [(target, 1), ("spin", 20)],
            REPEAT,
        ]);
    }
    path.pop();
    path
}

/// The built program, and where it is taken to be loaded.
pub struct Scene {
    pub folder: TempDir,
    pub binary: PathBuf,
    pub base: u64,
    image: Vec<u8>,
}

impl Scene {
    pub fn new() -> Self {
        Self::linked_with("-pie")
    }

    pub fn linked_with(flags: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let compiler = format!("gcc -g -Wl,--build-id {flags}");
        let binary = support::compile(&compiler, "branchy.S", folder.path().join("branchy"));
        let image = std::fs::read(&binary).unwrap();
        let base = if flags.contains("-no-pie") {
            0
        } else {
            0x5555_0000_0000
        };
        Self {
            folder,
            binary,
            base,
            image,
        }
    }

    fn elf(&self) -> object::File<'_> {
        object::File::parse(&*self.image).unwrap()
    }

    pub fn vaddr(&self, (function, offset): Spot) -> u64 {
        self.elf().symbol_by_name(function).unwrap().address() + offset
    }

    pub fn at(&self, spot: Spot) -> RuntimeAddr {
        RuntimeAddr(self.base + self.vaddr(spot))
    }

    pub fn branch(&self, [from, to]: [Spot; 2], flags: u64) -> Branch {
        Branch {
            from: self.at(from),
            to: self.at(to),
            flags: BranchFlags(flags),
        }
    }

    /// A path as a sample holds it, newest first.
    pub fn stack(&self, path: &[[Spot; 2]], flags: impl Fn([Spot; 2]) -> u64) -> Vec<Branch> {
        path.iter()
            .rev()
            .map(|&ends| self.branch(ends, flags(ends)))
            .collect()
    }

    /// The program's code, as the kernel would map it.
    pub fn mapping(&self) -> Mapping {
        let (elf, spin) = (self.elf(), self.vaddr(("spin", 0)));
        let holds_code =
            |it: &object::Segment| (it.address()..it.address() + it.size()).contains(&spin);
        let segment = elf.segments().find(holds_code).unwrap();
        let (start, end) = (segment.address(), segment.address() + segment.size());
        Mapping {
            time: Timestamp(0),
            task: TASK,
            mode: Mode::User,
            range: RuntimeAddr(self.base + (start & !0xfff))
                ..RuntimeAddr(self.base + end.next_multiple_of(0x1000)),
            offset: FileOffset(segment.file_range().0 & !0xfff),
            executable: true,
            path: self.binary.clone(),
            build_id: BuildId::new(elf.build_id().unwrap().unwrap()),
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        }
    }

    /// The program starts, and gives a sample for each of these stacks.
    pub fn events(
        &self,
        event: &Arc<EventInfo>,
        stacks: impl IntoIterator<Item = Vec<Branch>>,
    ) -> Vec<Event> {
        let name = TaskName {
            time: Timestamp(0),
            task: TASK,
            name: "branchy".into(),
            by_exec: false,
        };
        let ip = self.at(("spin", 24));
        let samples = stacks
            .into_iter()
            .zip(1000..)
            .map(|(stack, time)| sample(event, time, ip, stack));
        let start = [Event::Name(name), Event::Mapping(self.mapping())];
        start
            .into_iter()
            .chain(samples.map(Event::Sample))
            .collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a recording of these stacks.
    pub fn record(
        &self,
        name: &str,
        event: &Arc<EventInfo>,
        stacks: impl IntoIterator<Item = Vec<Branch>>,
    ) -> PathBuf {
        write(&self.path(name), attr(), event, &self.events(event, stacks));
        self.path(name)
    }
}
