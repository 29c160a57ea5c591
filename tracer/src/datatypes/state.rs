//! What is known of all registers and stack slots at one instruction.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};

use super::access::Unknown;
use super::instruction::{InstructionSet, Register};
use super::layout::POINTER_SIZE;
use super::value::{Base, Value};

/// How many spilled pointers are remembered at once.
const MAX_SLOTS: usize = 128;

#[derive(Clone, PartialEq)]
pub(super) struct State {
    registers: [Value; Register::COUNT],
    /// What was stored in the frame, by offset.
    slots: BTreeMap<i64, Value>,
}

impl State {
    pub(super) fn on_entry(isa: &InstructionSet) -> Self {
        let mut state = Self::new(isa, isa.entry_offset);
        state.fill(isa.callee_saved, Value::Saved);
        state
    }

    /// Nothing is known but where the stack pointer is in the frame.
    pub(super) fn new(isa: &InstructionSet, offset: i64) -> Self {
        let mut state = Self {
            registers: [Value::unknown(Unknown::NoVariable); _],
            slots: BTreeMap::new(),
        };
        state[Register::FRAME] = Value::pointer(Base::Frame, 0);
        state[isa.stack_pointer] = Value::pointer(Base::Frame, offset);
        state
    }

    /// About how much work it is to copy or join.
    pub(super) fn weight(&self) -> usize {
        Register::COUNT + self.slots.len()
    }

    pub(super) fn fill(&mut self, registers: &[Range<u8>], value: Value) {
        for number in registers.iter().cloned().flatten() {
            self[Register(number)] = value;
        }
    }

    pub(super) fn slot(&self, offset: i64) -> Value {
        let stored = self.slots.get(&offset).copied();
        stored.unwrap_or(Value::unknown(Unknown::NoVariable))
    }

    pub(super) fn store(&mut self, offset: i64, value: Value) {
        if self.slots.len() < MAX_SLOTS {
            self.slots.insert(offset, value);
        }
    }

    pub(super) fn overwrite(&mut self, offset: i64, size: u64) {
        let first = offset.saturating_sub_unsigned(POINTER_SIZE - 1);
        let touched = first..offset.saturating_add_unsigned(size);
        self.slots.retain(|slot, _| !touched.contains(slot));
    }

    /// Keeps what holds in `other` too. Returns whether that changed anything.
    pub(super) fn join(&mut self, other: &Self, join: impl Fn(Value, Value) -> Value) -> bool {
        let mut changed = false;
        let mut update = |ours: &mut Value, theirs| {
            let joined = join(*ours, theirs);
            changed |= std::mem::replace(ours, joined) != joined;
        };
        for (ours, &theirs) in self.registers.iter_mut().zip(&other.registers) {
            update(ours, theirs);
        }
        for (&offset, ours) in &mut self.slots {
            update(ours, other.slot(offset));
        }
        changed
    }
}

impl Index<Register> for State {
    type Output = Value;

    fn index(&self, register: Register) -> &Value {
        &self.registers[usize::from(register.0)]
    }
}

impl IndexMut<Register> for State {
    fn index_mut(&mut self, register: Register) -> &mut Value {
        &mut self.registers[usize::from(register.0)]
    }
}
