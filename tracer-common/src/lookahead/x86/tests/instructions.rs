//! Runs every modelled encoding on the CPU with random inputs, and compares registers, flags and
//! memory. In half the cases some inputs are hidden, and what is still claimed must still be right.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileExt;
use std::process::Command;

use fastrand::Rng;
use iced_x86::{Code, Decoder, FlowControl, InstructionInfoFactory, Mnemonic, RflagsBits};

use super::tracee::{Tracee, general, thread};
use super::xsave::{MXCSR, PARTS_PRESENT, Slot};
use crate::branch::{Branch, MAX_DEPTH};
use crate::lookahead::core::value::Value;
use crate::lookahead::x86::decode::op::{Op, RareOp, VectorOp};
use crate::lookahead::x86::flags::{Flag, Flags};
use crate::lookahead::x86::registers::Register;
use crate::lookahead::{Machine, StopReason};

const DATA_WORDS: usize = 32;
const STATUS_AND_DIRECTION: u64 = 0xcd5;
const FLAGS: [(Flag, u32); 5] = [
    (Flag::Carry, RflagsBits::CF),
    (Flag::Overflow, RflagsBits::OF),
    (Flag::Zero, RflagsBits::ZF),
    (Flag::Sign, RflagsBits::SF),
    (Flag::Parity, RflagsBits::PF),
];

#[test]
fn each_instruction_does_what_the_cpu_does() {
    check_instructions(16);
}

#[test]
#[ignore = "the benchmark runs it"]
fn each_instruction_does_so_on_many_more_inputs() {
    check_instructions(400);
}

fn check_instructions(cases_each: usize) {
    let mut rig = Rig::new();
    let (mut faults, mut compared, mut ran) = (BTreeMap::new(), 0, BTreeSet::new());
    for (code, encodings) in modelled_encodings(&mut rig.random) {
        for case in 0..cases_each {
            let bytes = rig.random.choice(&encodings).unwrap();
            match rig.compare(bytes, case % 2 == 1) {
                Ok(false) => {}
                Ok(true) => {
                    compared += 1;
                    ran.insert(code);
                }
                Err(fault) => drop(faults.insert(code, format!("{bytes:02x?}: {fault}"))),
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
    assert!(ran.len() > 900, "only {} forms ran", ran.len());
    println!("compared random {} {compared}", ran.len());
}

/// Random encodings that the decoder accepts, by iced-x86's name for their form.
fn modelled_encodings(random: &mut Rng) -> BTreeMap<Code, Vec<Vec<u8>>> {
    let mut machine = super::machine();
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for _ in 0..1_500_000 {
        let mut bytes = random_prefixes(random);
        bytes.extend(random.u128(..).to_le_bytes());
        let ours = super::decode(&mut machine, &bytes);
        if matches!(
            ours.op,
            Op::Unknown | Op::Rare(RareOp::Syscall | RareOp::Trap)
        ) {
            continue;
        }
        let theirs = Decoder::new(64, &bytes, 0).decode();
        if !theirs.is_invalid() {
            bytes.truncate(theirs.len());
            assert_eq!(
                usize::from(ours.length),
                bytes.len(),
                "{theirs} {bytes:02x?}"
            );
            found.entry(theirs.code()).or_default().push(bytes);
        }
    }
    found
}

fn random_prefixes(random: &mut Rng) -> Vec<u8> {
    let (map, mut byte) = (random.u8(1..4), || random.u8(..));
    // Many instructions are invalid unless they name no extra register.
    let unnamed = if byte() < 100 { 0xff } else { 0 };
    let (first, second) = (byte(), byte() | unnamed & 0x78);
    match byte() % 8 {
        0 => vec![0xc5, second],
        1 | 2 => vec![0xc4, first & 0xe0 | map, second],
        3 | 4 => vec![
            0x62,
            first & 0xf0 | map,
            second | 4,
            byte() & (byte() | 0x68) | unnamed & 8,
        ],
        _ => {
            let legacy: [&[u8]; 8] = [
                &[],
                &[],
                &[],
                &[0x66],
                &[0x66],
                &[0xf2],
                &[0xf3],
                &[0x66, 0xf3],
            ];
            let rex: [&[u8]; 2] = [&[], &[0x40 | second & 15]];
            let escapes: [&[u8]; 6] = [&[], &[], &[15], &[15], &[15, 0x38], &[15, 0x3a]];
            let mut pick = |count: usize| usize::from(byte()) % count;
            [legacy[pick(8)], rex[pick(2)], escapes[pick(6)]].concat()
        }
    }
}

/// A word that is often at an edge, a plain floating-point number, or much like `other`.
fn interesting(random: &mut Rng, other: u64) -> u64 {
    let real = |random: &mut Rng| f64::from(random.i32(-999..999)) / f64::from(random.u8(1..9));
    match random.u8(..12) {
        0 => 0,
        1 => random.u64(..70),
        2 => (1_u64 << (8 * random.u32(1..9) - 1)).wrapping_sub(random.u64(..2)),
        3 => random.u64(..4).wrapping_neg(),
        4 => random.u64(..) >> random.u32(..64),
        5 => other,
        6 => other ^ 1 << random.u32(..64),
        7 | 8 => real(random).to_bits(),
        9 => (real(random) as f32).to_bits().into(),
        _ => random.u64(..),
    }
}

struct Rig {
    random: Rng,
    tracee: Tracee,
    memory: std::fs::File,
    machine: Box<Machine>,
    regs: libc::user_regs_struct,
    xstate: Vec<u8>,
    slots: Vec<(Slot, usize)>,
    data: u64,
}

impl Rig {
    fn new() -> Self {
        let tracee = Tracee::spawn(&mut Command::new("true"));
        let (regs, mut xstate, (slots, parts)) = (tracee.regs(), tracee.xstate(), Slot::all());
        xstate[PARTS_PRESENT] |= parts;
        Self {
            random: Rng::with_seed(1),
            memory: tracee.memory(),
            machine: super::machine(),
            data: (regs.rsp - 1024) & !63,
            tracee,
            regs,
            xstate,
            slots,
        }
    }

    /// Says whether the instruction ran, which it may not on this CPU or with these inputs.
    fn compare(&mut self, bytes: &[u8], hide: bool) -> Result<bool, String> {
        let instruction = Decoder::with_ip(64, bytes, self.regs.rip, 0).decode();
        self.memory.write_all_at(bytes, self.regs.rip).unwrap();
        self.set_inputs(&instruction, hide);
        let out = &mut [Branch::default(); MAX_DEPTH];
        let step = match self.random.bool() {
            true => self.machine.run_one(&mut self.tracee, out),
            false => self.machine.interpret_one(&mut self.tracee, out),
        };
        let (ran, reason) = (self.tracee.step(), self.machine.core.outcome().1);
        // The segments' bases are unknown here, and so is a divisor that is read through one.
        let divides = matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv)
            && !instruction.has_segment_prefix();
        let result = match step {
            Ok(()) if ran => self.compare_outputs(&instruction, hide).map(|()| true),
            Ok(()) if divides && !hide => Err("a divide error was missed".into()),
            Ok(())
                if !hide
                    && instruction.flow_control() == FlowControl::Next
                    && self.tracee.faults_again_at(instruction.ip()) =>
            {
                Err("a fault was missed".into())
            }
            Err(_) if ran && divides && reason == StopReason::Fault => {
                Err("no divide error".into())
            }
            _ => Ok(false),
        };
        result.map_err(|fault| format!("{instruction}, hiding {hide}: {fault}"))
    }

    /// Gives the same random state to the CPU and to the interpreter.
    fn set_inputs(&mut self, instruction: &iced_x86::Instruction, hide: bool) {
        let (random, machine) = (&mut self.random, &mut *self.machine);
        let common = interesting(random, 0);
        let mut regs = self.regs;
        for register in general(&mut regs) {
            *register = interesting(random, common);
        }
        regs.eflags = regs.eflags & !STATUS_AND_DIRECTION | random.u64(..) & STATUS_AND_DIRECTION;
        aim_at(self.data + 96, instruction, &mut regs, random);
        self.tracee.set_regs(&regs);
        machine.start(&thread(regs), 2);
        (machine.stale_vectors, machine.spare_elements) = (0, i64::MAX);

        let data: [u64; DATA_WORDS] = std::array::from_fn(|_| interesting(random, common));
        self.memory
            .write_all_at(bytemuck::bytes_of(&data), self.data)
            .unwrap();
        for &(slot, offset) in &self.slots {
            let bits = interesting(random, common);
            self.xstate[offset..][..8].copy_from_slice(&bits.to_le_bytes());
            *slot.of(machine) = Value::known(bits);
        }
        // Any rounding, with or without subnormals, and every exception masked.
        let mxcsr = 0x1f80 | random.u16(..) & 0xe040;
        self.xstate[MXCSR..][..2].copy_from_slice(&mxcsr.to_le_bytes());
        if random.bool() {
            machine.set_mxcsr(Value::known(mxcsr.into()));
        }
        self.tracee.set_xstate(&self.xstate);

        if hide {
            for number in 0..16 {
                obscure(&mut machine.registers[Register(number)], random);
            }
            for (slot, _) in &self.slots {
                obscure(slot.of(machine), random);
            }
            let mut flags = Value::known(regs.eflags);
            obscure(&mut flags, random);
            machine.flags = Flags::from_rflags(flags);
            for (address, bits) in (self.data..).step_by(8).zip(data) {
                let mut word = Value::known(bits);
                obscure(&mut word, random);
                machine
                    .core
                    .store(&mut self.tracee, Value::known(address), 8, word)
                    .unwrap();
            }
        } else {
            // The lines must be read before the CPU changes them.
            for address in (self.data..).step_by(64).take(DATA_WORDS / 8) {
                machine
                    .core
                    .load(&mut self.tracee, Value::known(address), 8)
                    .unwrap();
            }
        }
    }

    fn compare_outputs(
        &mut self,
        instruction: &iced_x86::Instruction,
        hide: bool,
    ) -> Result<(), String> {
        let machine = &mut *self.machine;
        let real = thread(self.tracee.regs());
        let complete = !hide && is_complete(machine, instruction);
        let check = |place: &dyn std::fmt::Debug, ours: Value, real: u64| {
            if (ours.bits ^ real) & !ours.unknown != 0 || complete && !ours.is_known() {
                return Err(format!("{place:?} is {real:#x}, not {ours:x?}"));
            }
            Ok(())
        };
        check(&"ip", machine.registers[Register::IP], real.ip)?;
        for (register, bits) in (0..).map(Register).zip(real.registers) {
            check(&register, machine.registers[register], bits)?;
        }
        let xstate = self.tracee.xstate();
        for &(slot, offset) in &self.slots {
            check(
                &slot,
                *slot.of(machine),
                bytemuck::pod_read_unaligned(&xstate[offset..][..8]),
            )?;
        }
        // Which flags a shift defines depends on its count.
        let shifts = matches!(machine.instruction.op, Op::Shift(_));
        // Between two rounds of a string instruction, Intel CPUs show the flags from before it.
        let is_between_rounds = instruction.is_string_instruction() && real.ip == instruction.ip();
        for (flag, bit) in FLAGS.into_iter().filter(|_| !is_between_rounds) {
            let ours = machine.flags.get(flag);
            let undefined = instruction.rflags_undefined() & bit != 0;
            if undefined && ours.is_known() && !shifts {
                return Err(format!("{flag:?} is undefined"));
            }
            if ours.is_known() || !(undefined || shifts) {
                check(&flag, ours, real.flags >> flag.place_in_rflags() & 1)?;
            }
        }
        let mut data = [0; DATA_WORDS];
        self.tracee
            .read_bytes(self.data, bytemuck::bytes_of_mut(&mut data));
        for (offset, bits) in (0..).step_by(8).zip(data) {
            let ours = machine
                .core
                .load(&mut self.tracee, Value::known(self.data + offset), 8);
            check(&("memory", offset), ours.unwrap(), bits)?;
        }
        Ok(())
    }
}

/// Whether known inputs must give known outputs.
fn is_complete(machine: &Machine, instruction: &iced_x86::Instruction) -> bool {
    let ours = machine.instruction;
    let plain = ours.evex.mask().is_none();
    match ours.op {
        _ if ours.evex.rounds() || instruction.has_segment_prefix() => false,
        Op::Vector(VectorOp::ForgetVector) | Op::Float(..) | Op::Floats(..) => false,
        Op::Rare(RareOp::Forget | RareOp::ForgetWithFlags | RareOp::StoreMxcsr) => false,
        Op::Rare(RareOp::ReadCounter | RareOp::ReadCounterAndCpu) => false,
        Op::Shuffle(..) | Op::Element(..) => plain,
        // The manuals leave some of their results undefined.
        _ => !matches!(
            instruction.mnemonic(),
            Mnemonic::Bsf | Mnemonic::Bsr | Mnemonic::Shld | Mnemonic::Shrd
        ),
    }
}

/// Sets registers so that the instruction's memory operands lie near `target`.
fn aim_at(
    target: u64,
    instruction: &iced_x86::Instruction,
    regs: &mut libc::user_regs_struct,
    random: &mut Rng,
) {
    if instruction.is_string_instruction() {
        regs.rcx = random.u64(..3);
    }
    let registers = general(regs);
    let bit_tests = [Mnemonic::Bt, Mnemonic::Bts, Mnemonic::Btr, Mnemonic::Btc];
    for operand in InstructionInfoFactory::new()
        .info(instruction)
        .used_memory()
    {
        if bit_tests.contains(&instruction.mnemonic()) && instruction.op1_register().is_gpr() {
            *registers[instruction.op1_register().number()] = random.i64(-300..300) as u64;
        }
        let mut base =
            (target + random.u64(..33) * random.u64(..2)).wrapping_sub(operand.displacement());
        if operand.index().is_gpr64() {
            let index = *registers[operand.index().number()];
            base = base.wrapping_sub(index.wrapping_mul(operand.scale().into()));
        }
        if operand.base().is_gpr64() {
            *registers[operand.base().number()] = base;
        }
    }
}

/// Sometimes makes bits unknown, and wrong.
fn obscure(value: &mut Value, random: &mut Rng) {
    value.unknown = match random.u8(..12) {
        0 => u64::MAX,
        1 => 1 << random.u32(..64),
        2 => 0xff << (8 * random.u32(..8)),
        3 => u64::MAX >> random.u32(40..64),
        _ => 0,
    };
    value.bits ^= value.unknown & random.u64(..);
}
