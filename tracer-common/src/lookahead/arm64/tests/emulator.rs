//! Runs instructions under `qemu-aarch64`, through `runner.c`.

use std::fs::{self, File};
use std::process::Command;

use bytemuck::{Pod, Zeroable};
use tempfile::TempDir;

use crate::lookahead::arm64::{Cpu, Host};
use crate::lookahead::{MemoryHost, Page, Region};

const COMPILER: &str = "aarch64-linux-gnu-gcc";
/// The bytes in an SVE vector.
pub const VECTOR_LENGTH: u64 = 32;
pub const CODE: u64 = 0x1000_0001_0000;
pub const DATA_SIZE: u64 = 1024;
/// The data ends where the code starts.
pub const DATA: u64 = CODE - DATA_SIZE;

/// A thread with two instructions and a little memory.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    pub words: [u32; 2],
    /// x0 to x30, SP, PC and PSTATE.
    pub registers: [u64; 34],
    pub thread_pointer: u64,
    pub float_control: u64,
    /// The SVE vectors, whose first two words are those of NEON.
    pub vectors: [[u64; 4]; 32],
    /// One bit for each byte of a vector.
    pub predicates: [u32; 16],
    pub data: [u64; DATA_SIZE as usize / 8],
}

impl State {
    pub const PC: usize = 32;
    pub const STATUS: usize = 33;
}

impl Host for State {}

impl MemoryHost for State {
    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        if address == CODE {
            words.fill(0);
            words[0] = bytemuck::cast(self.words);
            return true;
        }
        let data = self.data.get((address.wrapping_sub(DATA) / 8) as usize..);
        let data = data.and_then(|rest| rest.get(..words.len()));
        data.map(|data| words.copy_from_slice(data)).is_some()
    }

    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        let right = if address >= CODE {
            Page::EXECUTABLE
        } else {
            Page::WRITABLE
        };
        *page = Page::in_place(address, Page::READABLE | right);
        self.find_region(address, &mut Region::default())
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        (region.start, region.end, region.flags) = match address {
            CODE.. => (CODE, CODE + 4096, Region::READABLE | Region::EXECUTABLE),
            _ => (DATA, CODE, Region::READABLE | Region::WRITABLE),
        };
        region.contains(address)
    }

    fn lists_accesses(&self) -> bool {
        true
    }
}

pub struct Emulator {
    folder: TempDir,
    pub cpu: Cpu,
}

impl Emulator {
    /// `None` if the test has to be skipped.
    pub fn new() -> Option<Self> {
        let folder = super::installed(&[COMPILER, "qemu-aarch64"]).then(TempDir::new)?;
        let folder = folder.unwrap();
        fs::write(folder.path().join("runner.c"), include_str!("runner.c")).unwrap();
        let mut compiler = Command::new(COMPILER);
        compiler.args(
            "-O1 -static -march=armv8.3-a -fno-stack-protector runner.c -o runner".split(' '),
        );
        assert!(compiler.current_dir(&folder).status().unwrap().success());
        let mut emulator = Self {
            folder,
            cpu: Cpu::default(),
        };
        emulator.cpu = bytemuck::pod_read_unaligned(&emulator.output(&[]));
        Some(emulator)
    }

    /// The state that each of `states` is in at its next signal.
    pub fn run(&self, states: &[State]) -> Vec<State> {
        let output = self.output(states);
        let each = output[size_of::<Cpu>()..].chunks(size_of::<State>());
        let results: Vec<State> = each.map(bytemuck::pod_read_unaligned).collect();
        assert_eq!(results.len(), states.len());
        results
    }

    fn output(&self, states: &[State]) -> Vec<u8> {
        let path = |name| self.folder.path().join(name);
        fs::write(path("input"), bytemuck::cast_slice(states)).unwrap();
        let status = Command::new("qemu-aarch64")
            .args(["-cpu", "max,sve256=on,sme=off"])
            .arg(path("runner"))
            .stdin(File::open(path("input")).unwrap())
            .stdout(File::create(path("output")).unwrap())
            .status();
        assert!(status.unwrap().success());
        fs::read(path("output")).unwrap()
    }
}
