//! Reduces x86-64 code to its effects on addresses.

use iced_x86::{
    Decoder, DecoderOptions, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register as Named,
};

use super::instruction::{Address, Effect, Instruction, InstructionSet, Memory, Register};
use crate::isa::{Control, x86};
use crate::model::Vaddr;

type Decoded = iced_x86::Instruction;

const RSP: Register = Register(7);
const RBP: Register = Register(6);

pub(super) const MACHINE: InstructionSet = InstructionSet {
    decode,
    stack_pointer: RSP,
    entry_offset: -8,
    caller_saved: &[0..3, 4..6, 8..12],
    callee_saved: &[3..4, 6..7, 12..16],
    results: [Register(0), Register(1)],
};

fn decode(code: &[u8], start: Vaddr, is_relocatable: bool) -> Vec<Instruction> {
    let mut factory = InstructionInfoFactory::new();
    let lower = |decoded: Decoded| {
        let info = factory.info(&decoded);
        let memory = memory(&decoded, info, is_relocatable);
        let followed = followed_effects(&decoded, memory, is_relocatable);
        Instruction {
            start: Vaddr(decoded.ip()),
            length: decoded.len() as u8,
            control: x86::control(&decoded),
            memory,
            effects: followed.unwrap_or_else(|| other_effects(&decoded, info)),
        }
    };
    let decoder = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE);
    decoder.into_iter().map(lower).collect()
}

/// The general register that `register` is, or is a part of.
fn general(register: Named) -> Option<Register> {
    const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let full = Some(register.full_register()).filter(|it| it.is_gpr64())?;
    DWARF_NUMBERS.get(full.number()).copied().map(Register)
}

fn operand_address(decoded: &Decoded, is_relocatable: bool) -> Address {
    if decoded.is_ip_rel_memory_operand() {
        return Address::absolute(decoded.ip_rel_memory_address());
    }
    let scale = decoded.memory_index_scale().into();
    Address {
        base: general(decoded.memory_base()),
        index: general(decoded.memory_index()).map(|index| (index, scale)),
        displacement: decoded.memory_displacement64() as i64,
        can_be_absolute: !is_relocatable,
    }
}

fn memory(decoded: &Decoded, info: &InstructionInfo, is_relocatable: bool) -> Option<Memory> {
    let has_operand = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
    let used = info.used_memory().first()?;
    let size = decoded.memory_size().size() as u64;
    Some(match (has_operand, general(used.base())) {
        _ if matches!(used.segment(), Named::FS | Named::GS) => Memory::ThreadLocal,
        (true, _) => Memory::Data {
            address: operand_address(decoded, is_relocatable),
            size,
        },
        (false, Some(base)) if !decoded.is_stack_instruction() => Memory::Data {
            address: Address::at(base, 0),
            size,
        },
        (false, _) => Memory::Frame,
    })
}

/// The effects of the instructions that types are followed through.
fn followed_effects(
    decoded: &Decoded,
    memory: Option<Memory>,
    is_relocatable: bool,
) -> Option<Vec<Effect>> {
    use Effect::{Compute, Constant, Load, Overwrite, Select, Store, ThreadPointer};
    let register = |operand| Some(decoded.op_register(operand));
    let word = |operand| general(register(operand).filter(|it| it.is_gpr64())?);
    // Writing 32 bits clears the rest, which keeps an index and a low address whole.
    let wide = |operand| general(register(operand).filter(|it| it.size() >= 4)?);
    let constant = |operand| decoded.try_immediate(operand).ok().map(|it| it as i64);
    let add = |to, addend| Compute(to, Address::at(to, addend));
    let scaled = |to, from, scale| Compute(to, Address::indexed(None, from, scale));
    let is_memory = |operand| decoded.op_kind(operand) == OpKind::Memory;

    Some(vec![match decoded.mnemonic() {
        Mnemonic::Mov if is_memory(0) => return Some(vec![Overwrite, Store(word(1)?, 0)]),
        Mnemonic::Mov if is_memory(1) => {
            let is_self_pointer = decoded.memory_displacement64() == 0;
            match memory? {
                Memory::ThreadLocal if is_self_pointer => ThreadPointer(word(0)?),
                _ => Load(word(0)?, 0),
            }
        }
        Mnemonic::Mov => match constant(1) {
            None => Compute(word(0)?, Address::at(word(1)?, 0)),
            Some(value) if is_relocatable => Constant(wide(0)?, value),
            Some(value) => Compute(wide(0)?, Address::absolute(value as u64)),
        },
        Mnemonic::Xor if register(0) == register(1) => Constant(wide(0)?, 0),
        Mnemonic::Lea => Compute(word(0)?, operand_address(decoded, is_relocatable)),
        Mnemonic::Add => match constant(1) {
            Some(displacement) => {
                let address = Address {
                    can_be_absolute: !is_relocatable,
                    ..Address::at(word(0)?, displacement)
                };
                Compute(word(0)?, address)
            }
            None => Compute(word(0)?, Address::indexed(word(0), word(1)?, 1)),
        },
        Mnemonic::Sub => add(word(0)?, constant(1)?.wrapping_neg()),
        Mnemonic::Inc => add(word(0)?, 1),
        Mnemonic::Dec => add(word(0)?, -1),
        Mnemonic::Shl => scaled(wide(0)?, wide(0)?, 1u64.checked_shl(constant(1)? as u32)?),
        Mnemonic::Imul if decoded.op_count() == 3 => {
            scaled(wide(0)?, wide(1)?, constant(2)?.unsigned_abs())
        }
        Mnemonic::Leave => {
            return Some(vec![Compute(RSP, Address::at(RBP, 8)), Effect::Forget(RBP)]);
        }
        // Of the instructions with a condition, only `cmov` has two operands.
        _ if decoded.condition_code() != iced_x86::ConditionCode::None
            && decoded.op_count() == 2 =>
        {
            Select(word(0)?, word(0), Some(word(1)?))
        }
        _ => return None,
    }])
}

fn other_effects(decoded: &Decoded, info: &InstructionInfo) -> Vec<Effect> {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    let writes = |access| matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite);
    let written = info
        .used_registers()
        .iter()
        .filter(|it| writes(it.access()));
    let effect = |register| match (register, x86::control(decoded)) {
        (RSP, Control::Call(_)) => None,
        (RSP, _) if decoded.is_stack_instruction() => {
            let moved = Address::at(RSP, decoded.stack_pointer_increment().into());
            Some(Effect::Compute(RSP, moved))
        }
        _ => Some(Effect::Forget(register)),
    };
    let stores = decoded.op_count() > 0 && writes(info.op0_access());
    let store = stores && decoded.op0_kind() == OpKind::Memory;
    let registers = written.filter_map(|it| effect(general(it.register())?));
    registers
        .chain(store.then_some(Effect::Overwrite))
        .collect()
}
