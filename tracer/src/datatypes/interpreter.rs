//! Applies one instruction to what is known of the registers and the stack.

use super::access::{Access, Result, Unknown};
use super::entries::Entry;
use super::instruction::{Address, Effect, Instruction, InstructionSet, Memory, Register};
use super::layout::{POINTER_SIZE, Shape, Types};
use super::location::Sum;
use super::objects::{TypeOffset, global_at};
use super::state::State;
use super::statics::Statics;
use super::value::{Base, Pointer, Value};
use super::variables::{Binding, Object, Variables};
use crate::isa::Control;
use crate::model::Vaddr;

/// All that is known of a function before its instructions are followed.
pub(super) struct Interpreter<'a> {
    pub isa: &'a InstructionSet,
    pub types: &'a Types,
    pub statics: &'a Statics,
    pub variables: &'a Variables,
}

impl Interpreter<'_> {
    /// Adds what DWARF says just before the instruction at position `at`.
    pub(super) fn declare(&self, at: usize, state: &mut State) {
        for Binding {
            address, object, ..
        } in self.variables.at(at).filter(|it| !it.is_indirect)
        {
            // A scalar at some offset from a register does not tell what the register points to.
            let is_aggregate = || matches!(self.types.get(object.ty).shape, Shape::Aggregate(_));
            let Sum(register, addend) = *address;
            if state[register].frame_offset().is_none()
                && (object.variable.is_none() || is_aggregate())
            {
                state[register] = self.declared(state[register], object, addend);
            }
        }
    }

    /// Refines the value `tracked` with DWARF's word that `object` lies `addend` bytes past it.
    fn declared(&self, tracked: Value, object: &Object, addend: i64) -> Value {
        let is_nameless = |offset| global_at(self.types, offset).is_none();
        let tracked = match tracked {
            Value::Pointer(it) if it.base == Base::Static && is_nameless(it.offset) => Value::Dead,
            _ => tracked,
        };
        tracked.declared_as(object.ty, object.offset.wrapping_sub(addend), self.types)
    }

    /// Joins the values from two paths of the code, and keeps only what is true on both.
    pub(super) fn join(&self, a: Value, b: Value) -> Value {
        // Two globals, or a global and a pointer, can only have their type in common.
        let typed = |value| match value {
            Value::Pointer(it) if it.base == Base::Static => global_at(self.types, it.offset)
                .map_or(value, |(start, object)| {
                    Value::Pointer(Pointer {
                        base: Base::Object(object.ty),
                        offset: it.offset.wrapping_sub(start).wrapping_add(object.offset),
                        ..it
                    })
                }),
            _ => value,
        };
        match (a, b) {
            (Value::Pointer(x), Value::Pointer(y)) if (x.base, x.offset) != (y.base, y.offset) => {
                typed(a).join(typed(b), self.types)
            }
            _ => a.join(b, self.types),
        }
    }

    /// What an instruction touches.
    pub(super) fn access(
        &self,
        at: usize,
        instruction: &Instruction,
        state: &State,
    ) -> Result<Access> {
        match instruction.memory.ok_or(Unknown::NoAccess)? {
            Memory::Frame => Err(Unknown::StackTemporary),
            Memory::ThreadLocal => Err(Unknown::ThreadLocal),
            Memory::Data { address, size } => {
                // DWARF places a variable in its stack slot only after the store that puts it
                // there.
                let last = at + usize::from(instruction.effects.contains(&Effect::Overwrite));
                let address = self.evaluate(address, state);
                let moves_saved = |effect: &Effect| match (*effect, address.frame_offset()) {
                    (Effect::Store(from, _), Some(_)) => state[from] == Value::Saved,
                    (Effect::Load(_, 0), Some(slot)) => state.slot(slot) == Value::Saved,
                    _ => false,
                };
                // Until the prologue is over, the stack pointer is not where DWARF takes it to be.
                if instruction.effects.iter().any(moves_saved) {
                    return Err(Unknown::StackTemporary);
                }
                let spot = self.spot(address, at, state);
                let spot = spot.or_else(|_| self.spot(address, last, state))?;
                spot.describe(self.types, size)
            }
        }
    }

    pub(super) fn execute(&self, at: usize, instruction: &Instruction, state: &mut State) {
        let (memory, size) = match instruction.memory {
            Some(Memory::Data { address, size }) => (self.evaluate(address, state), size),
            _ => (Value::unknown(Unknown::ThreadLocal), 0),
        };
        let moved = |offset| memory.plus(Value::constant(offset));
        for &effect in &instruction.effects {
            let or_zero = |register: Option<Register>| register.map_or(Value::ZERO, |it| state[it]);
            let (register, value) = match effect {
                Effect::Compute(to, address) => (to, self.compute(address, state)),
                Effect::Select(to, a, b) => (to, self.join(or_zero(a), or_zero(b))),
                Effect::Constant(to, value) => (to, Value::constant(value)),
                Effect::MultiplyAdd(to, [a, b], addend) => {
                    (to, multiply_add(state[a], state[b], or_zero(addend)))
                }
                Effect::Load(to, offset) => (to, self.load(moved(offset), at, state)),
                Effect::ThreadPointer(to) => (to, Value::unknown(Unknown::ThreadLocal)),
                Effect::Forget(to) => (to, Value::unknown(Unknown::Overwritten)),
                Effect::Store(from, offset) => {
                    if let Some(slot) = moved(offset).frame_offset() {
                        state.store(slot, state[from]);
                    }
                    continue;
                }
                Effect::Overwrite => {
                    if let Some(slot) = memory.frame_offset() {
                        state.overwrite(slot, size);
                    }
                    continue;
                }
            };
            state[register] = value;
        }
        if matches!(instruction.control, Control::Call(_)) {
            self.call(instruction, state);
        }
        let stack_pointer = self.isa.stack_pointer;
        if state[stack_pointer].frame_offset().is_none() {
            state[stack_pointer] = Value::pointer(Base::Frame, detached_offset(at));
        }
    }

    fn evaluate(&self, address: Address, state: &State) -> Value {
        let Address {
            base,
            index,
            displacement,
            can_be_absolute,
        } = address;
        let start = match can_be_absolute && self.statics.span.contains(&(displacement as u64)) {
            true => Value::pointer(Base::Static, displacement),
            false => Value::constant(displacement),
        };
        let start_plus = |register: Register, scale| state[register].times(scale).plus(start);
        match (base, index) {
            (None, None) => start,
            (Some(base), None) => start_plus(base, 1),
            (None, Some((index, scale))) => start_plus(index, scale),
            (Some(base), Some((index, scale))) if base == index => start_plus(index, scale + 1),
            (Some(base), Some((index, scale))) => {
                state[base].plus(state[index].times(scale)).plus(start)
            }
        }
    }

    /// Adding a register keeps a type only if that holds a constant, or was scaled as an index is.
    fn compute(&self, address: Address, state: &State) -> Value {
        match self.evaluate(address, state) {
            Value::Pointer(it) if address.index.is_some() && it.stride == Some(1) => {
                Value::unknown(Unknown::Overwritten)
            }
            value => value,
        }
    }

    fn spot(&self, address: Value, at: usize, state: &State) -> Result<TypeOffset> {
        let Value::Pointer(pointer) = address else {
            return Err(address.reason());
        };
        let on_stack = match pointer.base {
            Base::Frame => self.on_stack(at, state, false).collect(),
            _ => Vec::new(),
        };
        TypeOffset::of(self.types, pointer, &on_stack)
    }

    /// The objects in the stack frame, or else those that pointers in the frame lead to. Each comes
    /// with the frame offset of the object or pointer.
    fn on_stack(
        &self,
        at: usize,
        state: &State,
        indirect: bool,
    ) -> impl Iterator<Item = (i64, Object)> {
        let bindings = self.variables.at(at);
        bindings
            .filter(move |it| it.is_indirect == indirect)
            .filter_map(|binding| {
                let Sum(register, addend) = binding.address;
                Some((
                    state[register].frame_offset()?.wrapping_add(addend),
                    binding.object,
                ))
            })
    }

    fn load(&self, address: Value, at: usize, state: &State) -> Value {
        if let Value::Pointer(Pointer {
            base: Base::Static,
            offset,
            stride: None,
        }) = address
            && let Some(target) = self.statics.through_got(Vaddr(offset as u64))
        {
            return Value::pointer(Base::Static, target.0 as i64);
        }
        let spot = self.spot(address, at, state);
        // A callee can have changed a struct on the stack, so what was stored there is not trusted.
        let is_member = spot.is_ok_and(|it| self.types.get(it.ty).size > POINTER_SIZE);
        let mut value = match (address.frame_offset().filter(|_| !is_member), spot) {
            (Some(slot), _) => {
                let pointers = self.on_stack(at, state, true).filter(|it| it.0 == slot);
                pointers.fold(state.slot(slot), |value, (_, it)| {
                    self.declared(value, &it, 0)
                })
            }
            (None, Ok(spot)) => Value::unknown(match self.types.get(spot.ty).shape {
                Shape::Opaque => Unknown::OpaquePointer,
                _ => Unknown::NoVariable,
            }),
            (None, Err(why)) => Value::unknown(why),
        };
        if let Some(pointee) = spot
            .ok()
            .and_then(|it| self.types.pointee_at(it.ty, it.offset))
        {
            value = self.declared(value, &Object::behind_pointer(self.types, pointee), 0);
        }
        value
    }

    /// The function that an instruction calls, if DWARF describes it.
    pub(super) fn callee(&self, call: &Instruction) -> Option<Entry<'_>> {
        let by_address = || {
            let target = match (call.control, call.memory) {
                (Control::Call(Some(target)), _) => target,
                (_, Some(Memory::Data { address, .. })) if address.base.is_none() => {
                    self.statics
                        .through_got(Vaddr(address.displacement as u64))?
                }
                _ => return None,
            };
            self.types.index.function(target).ok()
        };
        let stated = self.variables.callees.get(&call.end()).copied();
        self.types
            .index
            .entries
            .get(stated.or_else(by_address)?)
            .ok()
    }

    fn call(&self, instruction: &Instruction, state: &mut State) {
        state.fill(self.isa.caller_saved, Value::Dead);
        let result = self
            .callee(instruction)
            .map(|it| self.types.resolve(it.declared_type()));
        let in_registers = result.filter(|&ty| self.types.get(ty).size <= 2 * POINTER_SIZE);
        for (register, offset) in self.isa.results.into_iter().zip([0, 8]) {
            let pointee = in_registers.and_then(|ty| self.types.pointee_at(ty, offset));
            state[register] = match pointee {
                Some(ty) => Value::pointer(Base::Object(ty), 0),
                None => Value::unknown(Unknown::AfterCall),
            };
        }
    }
}

fn multiply_add(a: Value, b: Value, addend: Value) -> Value {
    match (a.as_constant(), b.as_constant()) {
        (_, Some(scale @ 2..)) => addend.plus(a.times(scale as u64)),
        (Some(scale @ 2..), _) => addend.plus(b.times(scale as u64)),
        _ => Value::unknown(Unknown::Overwritten),
    }
}

/// Stands for a stack pointer that the instruction at `at` has moved by an unknown amount, as
/// realigning and `alloca` do. It is far from every real offset, and from any other such.
pub(super) fn detached_offset(at: usize) -> i64 {
    -(at as i64 + 1) << 32
}
