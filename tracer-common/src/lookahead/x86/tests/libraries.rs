//! Decodes all of libc and libstdc++, and compares lengths and written operands with iced-x86's.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use iced_x86::{Decoder, InstructionInfoFactory, OpAccess};
use object::{Object, ObjectSection};

use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::core::value::Value;
use crate::lookahead::x86::decode::op::{Op, VectorOp};
use crate::lookahead::x86::registers::Register;
use crate::lookahead::{Host, Machine, MemoryHost, Page, Region, Thread};

#[test]
fn libc_decodes_as_in_iced() {
    compare("libc.so.6");
}

#[test]
fn libstdcxx_decodes_as_in_iced() {
    compare("libstdc++.so.6");
}

fn compare(library: &str) {
    let path = Command::new("gcc")
        .arg(format!("-print-file-name={library}"))
        .output()
        .unwrap();
    let file = std::fs::read(String::from_utf8(path.stdout).unwrap().trim()).unwrap();
    let file = object::File::parse(&*file).unwrap();
    let text = file.section_by_name(".text").unwrap().data().unwrap();
    let (mut machine, mut seen, mut faults) = (super::machine(), BTreeSet::new(), BTreeMap::new());
    let (mut all, mut unknown) = (0, 0);
    for theirs in Decoder::new(64, text, 0) {
        let bytes = &text[theirs.ip() as usize..];
        let ours = super::decode(&mut machine, bytes);
        all += 1;
        if ours.op == Op::Unknown || theirs.is_invalid() {
            unknown += 1;
            continue;
        }
        assert_eq!(usize::from(ours.length), theirs.len(), "{theirs}");
        let bytes = &bytes[..theirs.len()];
        if seen.insert(bytes)
            && let Err(fault) = compare_writes(&mut machine, bytes)
        {
            faults.insert(theirs.code(), format!("{theirs}: {fault}"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(
        all > 100_000 && unknown * 200 < all,
        "{unknown} of {all} are not modelled"
    );
    println!("compared {library} {all} {unknown}");
}

const IP: u64 = 0x7000_0000_0000;

/// One instruction, in memory that is otherwise all [`Self::FILLING`].
struct Alone<'a>(&'a [u8]);

impl Alone<'_> {
    const FILLING: u64 = 0x0011_2233_4455_6677;
}

impl Host for Alone<'_> {}

impl MemoryHost for Alone<'_> {
    fn find_page(&mut self, _: u64, address: u64, page: &mut Page) -> bool {
        *page = Page::in_place(address, Page::READABLE | Page::WRITABLE | Page::EXECUTABLE);
        true
    }

    fn find_region(&mut self, _: u64, region: &mut Region) -> bool {
        (region.start, region.end) = (0, u64::MAX);
        region.flags = Region::READABLE | Region::WRITABLE | Region::EXECUTABLE;
        true
    }

    fn read(&mut self, address: u64, words: &mut [u64]) -> bool {
        words.fill(Self::FILLING);
        if address == IP {
            bytemuck::cast_slice_mut(words)[..self.0.len()].copy_from_slice(self.0);
        }
        true
    }
}

/// Runs an instruction. Every register and byte that it writes must be one that iced-x86 names,
/// and it must write all that iced-x86 is sure of.
fn compare_writes(machine: &mut Machine, bytes: &[u8]) -> Result<(), String> {
    let instruction = Decoder::with_ip(64, bytes, IP, 0).decode();
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(&instruction);
    let mut random = fastrand::Rng::with_seed(1);
    let mut registers: [u64; 16] = std::array::from_fn(|_| random.u64(..1 << 44) & !63);
    registers[Register::CX.0 as usize] = 5;
    let thread = Thread {
        registers,
        ip: IP,
        flags: 0,
        fs_base: 1 << 32,
        ..Thread::default()
    };
    machine.start(&thread, 2);
    if machine
        .run_one(&mut Alone(bytes), &mut [Branch::default(); MAX_DEPTH])
        .is_err()
    {
        return Ok(());
    }

    let may_write = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead);
    let written = info
        .used_registers()
        .iter()
        .filter(|used| may_write(used.access()));
    let mut theirs: BTreeSet<u8> = written.filter_map(|used| number(used.register())).collect();
    let destination = machine.instruction.destination.0 & !Register::HIGH_BYTE;
    // The result may happen to be what the register held.
    let changed = |&number: &u8| {
        machine.registers[Register(number)] != Value::known(registers[usize::from(number)])
    };
    for number in (0..16).filter(changed) {
        if !theirs.remove(&number) {
            return Err(format!("it does not write register {number}"));
        }
    }
    theirs.remove(&destination);
    let clears_vectors = machine.instruction.op == Op::Vector(VectorOp::ZeroUpper);
    if !theirs.is_empty()
        && !clears_vectors
        && !instruction.is_string_instruction()
        && !writes_at_most(&instruction)
    {
        return Err(format!("it also writes registers {theirs:?}"));
    }

    let stores = info
        .used_memory()
        .iter()
        .filter(|used| may_write(used.access()));
    let mut lines = BTreeSet::new();
    for store in stores {
        let address = store.virtual_address(0, |register, _, _| match register {
            iced_x86::Register::FS => Some(thread.fs_base),
            _ if register.is_segment_register() => Some(0),
            _ => registers.get(register.number()).copied(),
        });
        let size = store
            .memory_size()
            .size()
            .max(instruction.memory_size().size()) as u64;
        let ours = u64::from(machine.instruction.rm_size);
        if !instruction.is_stack_instruction()
            && !instruction.is_string_instruction()
            && ours != size
        {
            return Err(format!("it stores {size} bytes, not {ours}"));
        }
        lines.extend([
            address.unwrap() & !63,
            address.unwrap().wrapping_add(size.max(1) - 1) & !63,
        ]);
    }
    let stored: BTreeSet<u64> = machine.core.written_lines().collect();
    if stored != lines {
        return Err(format!(
            "it stores into the lines {lines:x?}, not {stored:x?}"
        ));
    }
    Ok(())
}

/// Whether an instruction may leave as it was a register other than its destination.
fn writes_at_most(instruction: &iced_x86::Instruction) -> bool {
    use iced_x86::Mnemonic::{Cmpxchg, Cmpxchg16b};
    matches!(instruction.mnemonic(), Cmpxchg | Cmpxchg16b)
}

/// Our number for a general, mask or vector register.
fn number(register: iced_x86::Register) -> Option<u8> {
    let number = register.full_register().number() as u8;
    if register.is_k() {
        return Some(Register::K0.0 + number);
    }
    (register.is_gpr() || register.is_vector_register()).then_some(number)
}
