//! Reduces arm64 code to its effects on addresses.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

use super::instruction::{Address, Effect, Instruction, InstructionSet, Memory, Register};
use crate::isa::{Control, arm64};
use crate::model::Vaddr;

type Decoded = yaxpeax_arm::armv8::a64::Instruction;

/// The encoding of `mrs xN, tpidr_el0`, with the register's bits cleared.
const READ_THREAD_POINTER: u32 = 0xd53b_d040;

pub(super) const MACHINE: InstructionSet = InstructionSet {
    decode,
    stack_pointer: Register(31),
    entry_offset: 0,
    caller_saved: &[0..19, 30..31],
    // The link register counts as callee-saved, since functions save and restore it too.
    callee_saved: &[19..29, 29..31],
    results: [Register(0), Register(1)],
};

fn decode(code: &[u8], start: Vaddr, _: bool) -> Vec<Instruction> {
    let lower = |(bytes, index): (&[u8; 4], u64)| {
        let start = Vaddr(start.0.wrapping_add(4 * index));
        let word = u32::from_le_bytes(*bytes);
        let first_register = Register(word as u8 & 31);
        let control = arm64::control(word, start);
        let (memory, effects) = match InstDecoder::default().decode(&mut U8Reader::new(bytes)) {
            // Branches, traps and padding write no register that holds a pointer.
            _ if control != Control::Next => (None, Vec::new()),
            _ if word & !31 == READ_THREAD_POINTER && first_register.0 != 31 => {
                (None, vec![Effect::ThreadPointer(first_register)])
            }
            Ok(decoded) => match transfer(&decoded, start) {
                Some((memory, effects)) => (Some(memory), effects),
                None => (None, effects(&decoded, start)),
            },
            // The decoder lacks SVE. Such an instruction has its destination in the lowest 5 bits.
            Err(_) => {
                let written = (first_register.0 != 31).then_some(Effect::Forget(first_register));
                (None, Vec::from_iter(written))
            }
        };
        Instruction {
            start,
            length: 4,
            control,
            memory,
            effects,
        }
    };
    code.as_chunks().0.iter().zip(0..).map(lower).collect()
}

/// The general register that an operand names. The zero register gives `None`.
fn general(operand: Operand) -> Option<Register> {
    match operand {
        Operand::Register(_, 31) => None,
        Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => {
            Register::general(number)
        }
        _ => None,
    }
}

/// The general register that an operand names, if it names all 64 bits of it.
fn word(operand: Operand) -> Option<Register> {
    general(operand).filter(|_| width(operand) == 8)
}

/// How many bytes the registers of an operand hold.
fn width(operand: Operand) -> u64 {
    let vector = |size| match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    };
    match operand {
        Operand::Register(SizeCode::X, _) | Operand::RegisterOrSP(SizeCode::X, _) => 8,
        Operand::Register(SizeCode::W, _) | Operand::RegisterOrSP(SizeCode::W, _) => 4,
        Operand::RegisterPair(size, number) => 2 * width(Operand::Register(size, number)),
        Operand::SIMDRegister(size, _) => vector(size),
        Operand::SIMDRegisterGroup(size, _, _, count)
        | Operand::SIMDRegisterGroupLane(_, size, count, _) => vector(size) * u64::from(count),
        _ => 0,
    }
}

fn relative(start: Vaddr, operand: Operand) -> Option<Vaddr> {
    match operand {
        Operand::PCOffset(offset) => Some(Vaddr(start.0.wrapping_add_signed(offset))),
        _ => None,
    }
}

/// The address of a memory operand, and what is written back to its base.
fn addressing(operand: Operand) -> Option<(Address, Option<Effect>)> {
    let at = |base, offset: i32| Some(Address::at(Register::general(base)?, offset.into()));
    let update = |address: Address| Some(Effect::Compute(address.base?, address));
    Some(match operand {
        Operand::RegPreIndex(base, offset, writes_back) => {
            let address = at(base, offset)?;
            (address, update(address).filter(|_| writes_back))
        }
        Operand::RegPostIndex(base, offset) => (at(base, 0)?, update(at(base, offset)?)),
        Operand::RegPostIndexReg(base, _) => {
            (at(base, 0)?, Register::general(base).map(Effect::Forget))
        }
        Operand::RegRegOffset(base, index, size, _, shift) => {
            let index = general(Operand::Register(size, index)).map(|index| (index, 1 << shift));
            (
                Address {
                    index,
                    ..at(base, 0)?
                },
                None,
            )
        }
        _ => return None,
    })
}

/// What a load, store or atomic operation does.
fn transfer(decoded: &Decoded, start: Vaddr) -> Option<(Memory, Vec<Effect>)> {
    let is_literal_load = matches!(decoded.opcode, Opcode::LDR | Opcode::LDRSW);
    let literal = |operand| relative(start, operand).filter(|_| is_literal_load);
    let found = |(position, &operand)| match literal(operand) {
        Some(Vaddr(address)) => Some((position, (Address::absolute(address), None))),
        None => Some((position, addressing(operand)?)),
    };
    let (position, (address, writeback)) = decoded.operands.iter().enumerate().find_map(found)?;
    let registers = &decoded.operands[..position];

    // There are about a hundred such opcodes, so they are told apart by the pattern of their names.
    let name = decoded.opcode.to_string();
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let is_atomic = is(&["swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum"]);
    let forget = |&operand| general(operand).map(Effect::Forget);
    let words = |effect: fn(Register, i64) -> Effect| {
        let offsets = registers.iter().zip([0, 8]);
        offsets.filter_map(move |(&operand, offset)| Some(effect(word(operand)?, offset)))
    };
    let mut effects = Vec::new();
    let data = match registers {
        _ if is(&["prf"]) => return None,
        [_, loaded] if is_atomic => {
            effects.push(Effect::Overwrite);
            effects.extend(
                word(*loaded)
                    .map(|it| Effect::Load(it, 0))
                    .or(forget(loaded)),
            );
            &registers[1..]
        }
        &[Operand::RegisterPair(size, first), _] => {
            let pair = [first, first + 1].map(|number| Operand::Register(size, number));
            effects.extend(pair.iter().filter_map(forget).chain([Effect::Overwrite]));
            &registers[1..]
        }
        [result, data @ ..] if is(&["cas", "stx", "stlx"]) => {
            effects.extend(forget(result).into_iter().chain([Effect::Overwrite]));
            data
        }
        _ if is(&["st"]) => {
            effects.extend([Effect::Overwrite].into_iter().chain(words(Effect::Store)));
            registers
        }
        _ => {
            effects.extend(registers.iter().filter_map(forget));
            effects.extend(words(Effect::Load).filter(|_| narrow_size(&name).is_none()));
            registers
        }
    };
    effects.extend(writeback);
    let size = |&operand| narrow_size(&name).unwrap_or(width(operand));
    let size = data.iter().map(size).sum();
    Some((Memory::Data { address, size }, effects))
}

/// The bytes that an opcode such as `ldrb` moves, where they are fewer than its register holds.
fn narrow_size(name: &str) -> Option<u64> {
    let suffixes = [
        ("ldrab", None),
        ("b", Some(1)),
        ("h", Some(2)),
        ("sw", Some(4)),
    ];
    suffixes
        .iter()
        .find(|(suffix, _)| name.ends_with(suffix))?
        .1
}

/// The effects of an instruction that touches no memory.
fn effects(decoded: &Decoded, start: Vaddr) -> Vec<Effect> {
    use Opcode::*;
    let only_reads = matches!(decoded.opcode, CCMP | CCMN | RMIF | SETF8 | SETF16 | SYS(_));
    let written = general(decoded.operands[0]).filter(|_| !only_reads);
    let effect = |to| followed_effect(decoded, start, to).unwrap_or(Effect::Forget(to));
    Vec::from_iter(written.map(effect))
}

/// The effect of an instruction that types are followed through.
fn followed_effect(decoded: &Decoded, start: Vaddr, to: Register) -> Option<Effect> {
    use Opcode::*;
    use Operand::{ImmShift, Immediate, RegShift};
    use ShiftStyle::{ASR, LSL, LSR, ROR};
    let [target, first, second, third] = decoded.operands;
    let is_zero = |operand| matches!(operand, Operand::Register(_, 31));
    let word_or_zero = |operand| word(operand).map(Some).or(is_zero(operand).then_some(None));
    let constant = |operand| match operand {
        Immediate(value) => Some(i64::from(value)),
        ImmShift(value, shift) => Some(i64::from(value) << shift),
        _ => None,
    };
    let address = match (decoded.opcode, second) {
        (MOVZ, _) => return Some(Effect::Constant(to, constant(first)?)),
        _ if word(target).is_none() => return None,
        (CSEL, _) => {
            return Some(Effect::Select(
                to,
                word_or_zero(first)?,
                word_or_zero(second)?,
            ));
        }
        (MADD | SMADDL | UMADDL, _) => {
            let factors = [general(first)?, general(second)?];
            return Some(Effect::MultiplyAdd(to, factors, word_or_zero(third)?));
        }
        (ADR, _) => Address::absolute(relative(start, first)?.0),
        (ADRP, _) => Address::absolute(relative(Vaddr(start.0 & !0xfff), first)?.0),
        (ORR, RegShift(LSL, 0, _, 31)) if is_zero(first) => return Some(Effect::Constant(to, 0)),
        (ORR, RegShift(LSL, 0, _, from)) if is_zero(first) => {
            Address::at(Register::general(from)?, 0)
        }
        (ADD | ADDS, RegShift(LSR | ASR | ROR, ..)) => return None,
        (ADD | ADDS, RegShift(_, shift, size, index)) => {
            let index = general(Operand::Register(size, index))?;
            Address::indexed(word(first), index, 1 << shift)
        }
        (ADD | ADDS, _) => Address::at(word(first)?, constant(second)?),
        (SUB | SUBS, _) => Address::at(word(first)?, -constant(second)?),
        // With the rotation above the width, these shift left: `lsl`, `sbfiz` and `ubfiz`.
        (UBFM | SBFM, Immediate(rotation @ 1..64)) if matches!(third, Immediate(it) if it < rotation) => {
            Address::indexed(None, general(first)?, 1 << (64 - rotation))
        }
        _ => return None,
    };
    Some(Effect::Compute(to, address))
}
