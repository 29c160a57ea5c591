//! Recordings for the views to show.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSegment, ObjectSymbol};
use tracer::model::*;

use crate::scene::{self, Scene, Spot};
use crate::support;

/// The name of the frame that ends a stack which was cut short.
pub const CUT: &str = "[cut]";

pub fn annotate(recording: &Path, name: &str, options: &str) -> Command {
    let mut command = support::tracer();
    command.arg("annotate").arg(recording).arg(name);
    command.args(options.split_whitespace());
    command
}

/// Ten runs of `spin`. Its `je` takes 4 cycles and is always mispredicted, and the rest take 2.
pub fn spinning(scene: &Scene, stack: StackKind) -> PathBuf {
    let flags = |ends: [Spot; 2]| match ends == scene::SKIP {
        true => BranchFlags::MISPREDICTED | 4 << BranchFlags::CYCLES_SHIFT,
        false => BranchFlags::PREDICTED | 2 << BranchFlags::CYCLES_SHIFT,
    };
    let path = scene::path_through(["leaf", "leaf", "other", "leaf"]);
    let stacks = vec![scene.stack(&path, flags); 10];
    scene.record("spin.data", &scene::event(stack), stacks)
}

/// Any ELF file, mapped whole at [`Self::BASE`].
pub struct Program {
    pub path: PathBuf,
    image: Vec<u8>,
}

impl Program {
    const BASE: u64 = 0x7000_0000_0000;

    pub fn open(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let image = std::fs::read(&path).unwrap();
        Self { path, image }
    }

    pub fn build(compiler: &str, source: &str, folder: &Path) -> Self {
        Self::open(support::compile(compiler, source, folder.join("program")))
    }

    fn elf(&self) -> object::File<'_> {
        object::File::parse(&*self.image).unwrap()
    }

    /// The addresses of a symbol, by its linkage name.
    pub fn range(&self, name: &str) -> std::ops::Range<u64> {
        let elf = self.elf();
        let mut symbols = elf.symbols().chain(elf.dynamic_symbols());
        let symbol = symbols.find(|it| it.name() == Ok(name)).expect(name);
        symbol.address()..symbol.address() + symbol.size()
    }

    pub fn at(&self, name: &str) -> RuntimeAddr {
        self.loaded(self.range(name).start)
    }

    fn loaded(&self, vaddr: u64) -> RuntimeAddr {
        let elf = self.elf();
        let mut segments = elf.segments();
        let segment = segments.find(|it| (it.address()..it.address() + it.size()).contains(&vaddr));
        let segment = segment.unwrap();
        RuntimeAddr(Self::BASE + vaddr - segment.address() + segment.file_range().0)
    }

    /// Writes a recording with a sample for each call stack, given innermost first.
    pub fn record(&self, path: PathBuf, stacks: &[&[&str]]) -> PathBuf {
        let mut addresses = HashMap::new();
        let chains = stacks.iter().map(|stack| {
            // A caller's frame is a return address, which lies past its first byte.
            let frames = stack.iter().enumerate().map(|(depth, &name)| {
                if name == CUT {
                    return scene::CUT;
                }
                let start = addresses.entry(name).or_insert_with(|| self.at(name));
                RuntimeAddr(start.0 + u64::from(depth != 0))
            });
            (frames.collect(), Vec::new())
        });
        self.write(path, chains)
    }

    /// The same for so many samples of each stack, given outermost first with spaces between.
    pub fn record_folded(&self, path: PathBuf, stacks: &[(usize, &str)]) -> PathBuf {
        let split = Vec::from_iter(
            stacks
                .iter()
                .map(|it| (it.0, Vec::from_iter(it.1.rsplit(' ')))),
        );
        let all = split
            .iter()
            .flat_map(|(count, stack)| vec![&stack[..]; *count]);
        self.record(path, &Vec::from_iter(all))
    }

    /// Writes a recording with a sample at each of these addresses, as objdump shows them.
    pub fn record_at(&self, path: PathBuf, addresses: &[u64]) -> PathBuf {
        let chains = addresses.iter().map(|&it| vec![self.loaded(it)]);
        self.write(path, chains.map(|chain| (chain, Vec::new())))
    }

    /// Writes a recording with a sample at `ip` for each branch stack, given newest first.
    pub fn record_branches(
        &self,
        path: PathBuf,
        ip: RuntimeAddr,
        stacks: impl Iterator<Item = Vec<Branch>>,
    ) -> PathBuf {
        self.write(path, stacks.map(|stack| (vec![ip], stack)))
    }

    fn write(
        &self,
        path: PathBuf,
        samples: impl Iterator<Item = (Vec<RuntimeAddr>, Vec<Branch>)>,
    ) -> PathBuf {
        let event = scene::event(StackKind::Consecutive);
        let mapping = Mapping {
            time: Timestamp(0),
            task: scene::TASK,
            mode: Mode::User,
            range: RuntimeAddr(Self::BASE)..RuntimeAddr(Self::BASE + self.image.len() as u64),
            offset: FileOffset(0),
            executable: true,
            path: self.path.clone(),
            build_id: self.elf().build_id().unwrap().and_then(BuildId::new),
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        };
        let samples = samples
            .zip(1000..)
            .map(|((mut call_chain, branches), time)| {
                let sample = scene::sample(&event, time, call_chain[0], branches);
                // A chain with no caller would count as cut.
                if call_chain.len() == 1 {
                    call_chain.clear();
                }
                Event::Sample(Sample {
                    call_chain,
                    ..sample
                })
            });
        let events = Vec::from_iter([Event::Mapping(mapping)].into_iter().chain(samples));
        let mut attr = scene::attr();
        attr.sample_type |= tracer::abi::attr::SampleType::CALLCHAIN;
        scene::write(&path, attr, &event, &events);
        path
    }
}
