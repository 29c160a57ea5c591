//! A built test program, mapped whole into a scripted process.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use object::{Architecture, Object, ObjectSymbol};
use tempfile::TempDir;
use tracer::abi::attr::{Attr, BranchSampleType, SampleType};
use tracer::binary::{Binary, Search};
use tracer::model::*;
use tracer::process::Symbolizer;

use crate::{scene, support};

pub const ARM64_GCC: &str = "aarch64-linux-gnu-gcc";
const BASE: u64 = 0x5555_0000_0000;

pub struct Program {
    pub folder: TempDir,
    pub path: PathBuf,
}

impl Program {
    /// `None` if the compiler is not installed.
    pub fn build(compiler: &str, source: &str) -> Option<Self> {
        support::installed(&[compiler.split(' ').next()?]).then(|| {
            let folder = tempfile::tempdir().unwrap();
            let path = support::compile(compiler, source, folder.path().join("program"));
            Self { folder, path }
        })
    }

    fn mapping(&self) -> Event {
        let size = self.path.metadata().unwrap().len();
        Event::Mapping(Mapping {
            time: Timestamp(0),
            task: scene::TASK,
            mode: Mode::User,
            range: RuntimeAddr(BASE)..RuntimeAddr(BASE + size),
            offset: FileOffset(0),
            executable: true,
            path: self.path.clone(),
            build_id: None,
            digest: None,
            inode: None,
            origin: Origin::Recorded,
        })
    }

    pub fn binary(&self) -> Rc<Binary> {
        let mut symbolizer = Symbolizer::new(Search::default());
        symbolizer.observe(&self.mapping());
        symbolizer.binaries().next().unwrap().clone()
    }

    pub fn label(&self, name: &str) -> FileOffset {
        let image = std::fs::read(&self.path).unwrap();
        let elf = object::File::parse(&*image).unwrap();
        let address = elf.symbol_by_name(name).expect(name).address();
        self.binary().offset(Vaddr(address)).unwrap()
    }

    /// Writes a recording with so many samples at each label, which are all `exact` or all not.
    pub fn record(&self, exact: bool, hits: &[(&str, usize)]) -> PathBuf {
        let image = std::fs::read(&self.path).unwrap();
        let event = Arc::new(EventInfo {
            arch: match object::File::parse(&*image).unwrap().architecture() {
                Architecture::Aarch64 => Arch::Arm64,
                _ => Arch::X86_64,
            },
            source: None,
            ..EventInfo::clone(&scene::event(StackKind::Consecutive))
        });
        let attr = Attr {
            sample_type: scene::attr().sample_type - SampleType::BRANCH_STACK,
            branch_sample_type: BranchSampleType::empty(),
            ..scene::attr()
        };
        let mut events = vec![self.mapping()];
        for &(label, count) in hits {
            let ip = RuntimeAddr(BASE + self.label(label).0);
            let mut sample = scene::sample(&event, 1000, ip, Vec::new());
            sample.exact_ip = exact;
            events.extend(std::iter::repeat_n(Event::Sample(sample), count));
        }
        let path = self.folder.path().join("perf.data");
        scene::write(&path, attr, &event, &events);
        path
    }
}
