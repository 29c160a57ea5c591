//! Micro-operations and their cache against the full interpreter, on random programs.

use fastrand::Rng;

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::{Host, Machine, MemoryHost, Page, Region, StopReason, Thread};

const CODE: u64 = 0x1000;
const CODE_SIZE: usize = 0x2000;
const DEPTH: u32 = 16;

/// Two pages of code. Any other address holds data, which is the address of some of that code.
struct Program(Vec<u8>);

impl Program {
    fn holds_code(address: u64) -> bool {
        (CODE..CODE + CODE_SIZE as u64).contains(&address)
    }

    /// Mostly instructions that have micro-operations, and jumps to the start of one.
    fn random(random: &mut Rng) -> Self {
        const WITH_MODRM: [&[u8]; 20] = [
            &[0x00],
            &[0x01],
            &[0x03],
            &[0x09],
            &[0x19],
            &[0x21],
            &[0x2b],
            &[0x31],
            &[0x38],
            &[0x39],
            &[0x85],
            &[0x88],
            &[0x89],
            &[0x8b],
            &[0xd3],
            &[0x0f, 0x44],
            &[0x0f, 0x95],
            &[0x0f, 0xaf],
            &[0x0f, 0xb6],
            &[0x0f, 0x10],
        ];
        let mut code = Vec::new();
        while code.len() < CODE_SIZE {
            // Each group fills eight bytes, so that any multiple of eight is a place to jump to.
            let end = code.len() + 8;
            if random.bool() {
                code.push(0x48);
            }
            code.extend(*random.choice(&WITH_MODRM).unwrap());
            let operands = random.u8(..) & 0x3b;
            match random.bool() {
                true => code.push(0xc0 | operands),
                false => code.extend([0x40 | operands, random.u8(..)]),
            }
            let distance = random.i8(-8..8) * 8 + (end - code.len()) as i8 - 2;
            match random.u8(..8) {
                0..3 => code.extend([0x70 + random.u8(..16), distance as u8]),
                3 => code.extend([0x50 + random.u8(..4), 0x58 + random.u8(..4)]),
                4 if random.u8(..4) == 0 => code.push(0xc3),
                _ => {}
            }
            code.resize(end, 0x90);
        }
        Self(code)
    }
}

impl Host for Program {}

impl MemoryHost for Program {
    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        let right = match Self::holds_code(address) {
            true => Page::EXECUTABLE,
            false => Page::WRITABLE,
        };
        *page = Page::in_place(address, Page::READABLE | right);
        true
    }

    fn find_region(&mut self, address: u64, region: &mut Region) -> bool {
        (region.start, region.end) = (address, address.saturating_add(1));
        true
    }

    fn lists_accesses(&self) -> bool {
        true
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        words.fill(CODE + address % CODE_SIZE as u64);
        if Self::holds_code(address) {
            let code = &self.0[(address - CODE) as usize..][..size_of_val(words)];
            bytemuck::cast_slice_mut(words).copy_from_slice(code);
        }
        true
    }
}

fn interpret(
    machine: &mut Machine,
    program: &mut Program,
    thread: &Thread,
    out: &mut [Branch; MAX_DEPTH],
) -> (u32, StopReason) {
    machine.start(thread, DEPTH);
    machine.prepare(program, thread.flags).unwrap();
    while machine.interpret_one(program, out).is_ok() {}
    machine.core.outcome()
}

/// One machine runs all the programs, which are at one address. So its cache is often stale, and is
/// overwritten many times.
#[test]
fn micro_operations_do_what_the_full_interpreter_does() {
    let (mut random, mut quick, mut full) = (Rng::with_seed(1), super::machine(), super::machine());
    let mut compared = 0;
    for _ in 0..40 {
        let mut program = Program::random(&mut random);
        for _ in 0..300 {
            let thread = Thread {
                registers: std::array::from_fn(|_| random.u64(1 << 20..1 << 21)),
                ip: CODE + random.u64(..CODE_SIZE as u64 / 8) * 8,
                ..Thread::default()
            };
            let [mut ours, mut theirs] = [[Branch::default(); MAX_DEPTH]; 2];
            let outcome = quick.trace(&mut program, &thread, DEPTH, &mut ours);
            let expected = interpret(&mut full, &mut program, &thread, &mut theirs);
            // The full interpreter spends the budget faster.
            if expected.1 != StopReason::Budget {
                assert_eq!(outcome, expected, "{thread:x?}");
                assert_eq!(ours, theirs, "{thread:x?}");
                assert_eq!(quick.core.accesses(), full.core.accesses(), "{thread:x?}");
                compared += outcome.0;
            }
        }
    }
    assert!(compared > 20_000, "only {compared} branches were compared");
}
