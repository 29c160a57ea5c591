//! What DWARF says about the registers and the stack at each instruction of a function.

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::AttributeValue;

use super::access::{Result, Unknown};
use super::entries::{Entry, EntryId};
use super::instruction::Instruction;
use super::layout::{POINTER_SIZE, TypeId, Types};
use super::location::{self, Piece, Storage, Sum};
use crate::model::Vaddr;

/// The limit on instructions times the variables that are live at each.
const MAX_LIVE: usize = 16 << 20;

/// Some or all of an object, in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Object {
    pub ty: TypeId,
    /// Where in the type this part starts.
    pub offset: i64,
    pub size: u64,
    /// The object's size, or `None` if only a pointer to it is known.
    pub variable: Option<EntryId>,
}

impl Object {
    pub(super) fn of(types: &Types, variable: &Entry, piece: Piece) -> Self {
        let ty = types.resolve(variable.declared_type());
        Self {
            ty,
            offset: piece.offset as i64,
            size: piece.size.unwrap_or(types.get(ty).size),
            variable: Some(variable.id()),
        }
    }

    pub(super) fn behind_pointer(types: &Types, ty: TypeId) -> Self {
        Self {
            ty,
            offset: 0,
            size: types.get(ty).size,
            variable: None,
        }
    }

    pub(super) fn holds(&self, distance: i64) -> bool {
        u64::try_from(distance).is_ok_and(|distance| distance < self.size)
    }
}

/// Says that `object` is at an address, or that a pointer to it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Binding {
    pub address: Sum,
    pub object: Object,
    pub is_indirect: bool,
}

/// A function's variables, with those of what was inlined into it.
#[derive(Default)]
pub(super) struct Variables {
    /// The bindings, with the smallest objects first.
    bindings: Vec<(Range<u64>, Binding)>,
    /// For each instruction, its positions in `bindings`.
    live: Vec<Vec<u32>>,
    /// The callee of each call, by its return address.
    pub callees: HashMap<Vaddr, EntryId>,
}

impl Variables {
    /// `instructions` are in order of address.
    pub(super) fn read(
        types: &Types,
        function: &Entry,
        instructions: &[Instruction],
    ) -> Result<Self> {
        let mut variables = Self::default();
        let frame_base = frame_base(function);
        // For each enclosing DWARF entry, the code that it covers. The index is the entry's depth.
        let mut scopes = vec![Some(Rc::new(function.ranges()?))];
        function.walk(|entry, depth| {
            scopes.truncate(depth);
            let mut scope = scopes.last().cloned().flatten();
            match (entry.tag(), &scope) {
                (_, None) | (gimli::DW_TAG_subprogram, _) => scope = None,
                (gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter, Some(scope)) => {
                    // A variable with a damaged location list is skipped, so that the others can
                    // still be used.
                    let _ = variables.add(types, entry, scope, frame_base);
                }
                (gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site, _) => {
                    variables.callees.extend(call_site(entry));
                }
                _ if entry.has(gimli::DW_AT_ranges) || entry.has(gimli::DW_AT_high_pc) => {
                    scope = Some(Rc::new(entry.ranges().unwrap_or_default()));
                }
                _ => {}
            }
            scopes.push(scope);
            Ok(())
        })?;
        variables.bindings.sort_by_key(|(_, it)| it.object.size);
        variables.spread_over(instructions)?;
        Ok(variables)
    }

    /// The bindings that apply just before an instruction runs, with the smallest objects first.
    pub(super) fn at(&self, instruction: usize) -> impl ExactSizeIterator<Item = &Binding> {
        let live = self.live.get(instruction).map_or(&[][..], Vec::as_slice);
        live.iter().map(|&index| &self.bindings[index as usize].1)
    }

    fn add(
        &mut self,
        types: &Types,
        variable: &Entry,
        scope: &[Range<u64>],
        frame_base: Option<Sum>,
    ) -> Result<()> {
        let mut add = |expression, ranges: &[Range<u64>]| {
            for piece in location::pieces(variable, expression, frame_base)? {
                let Some(binding) = binding(types, variable, piece) else {
                    continue;
                };
                variable
                    .entries
                    .spend(ranges.len() * size_of::<Binding>())?;
                let each = ranges.iter().map(|range| (range.clone(), binding));
                self.bindings.extend(each);
            }
            Ok(())
        };
        match variable.value(gimli::DW_AT_location) {
            None => Ok(()),
            Some(AttributeValue::Exprloc(expression)) => add(expression, scope),
            Some(list) => {
                let unit = variable.unit;
                let offset = unit.attr_locations_offset(list)?;
                let offset = offset.ok_or(Unknown::BadDebugInfo)?;
                variable
                    .entries
                    .spend(unit.raw_locations(offset)?.count())?;
                unit.locations(offset)?.try_for_each(|entry| {
                    let gimli::LocationListEntry { range, data } = entry?;
                    add(data, std::slice::from_ref(&(range.begin..range.end)))
                })
            }
        }
    }

    fn spread_over(&mut self, instructions: &[Instruction]) -> Result<()> {
        self.live = vec![Vec::new(); instructions.len()];
        let position = |address| instructions.partition_point(|it| it.start.0 < address);
        let mut total = 0;
        for ((range, _), index) in self.bindings.iter().zip(0..) {
            let covered = position(range.start)..position(range.end);
            total += covered.len();
            if total > MAX_LIVE {
                return Err(Unknown::BadDebugInfo);
            }
            covered.for_each(|at| self.live[at].push(index));
        }
        Ok(())
    }
}

fn binding(types: &Types, variable: &Entry, piece: Piece) -> Option<Binding> {
    let mut object = Object::of(types, variable, piece);
    let (address, is_indirect) = match piece.location {
        Storage::Value(sum) if piece.size.is_none_or(|size| size == POINTER_SIZE) => {
            let pointee = types.pointee_at(object.ty, object.offset)?;
            object = Object::behind_pointer(types, pointee);
            (sum, false)
        }
        Storage::Memory(sum) => (sum, false),
        Storage::Indirect(sum) => (sum, true),
        Storage::Value(_) | Storage::Static(_) => return None,
    };
    Some(Binding {
        address,
        object,
        is_indirect,
    })
}

fn frame_base(function: &Entry) -> Option<Sum> {
    let expression = function.value(gimli::DW_AT_frame_base)?.exprloc_value()?;
    match location::pieces(function, expression, None)
        .ok()?
        .first()?
        .location
    {
        Storage::Value(sum) | Storage::Memory(sum) => Some(sum),
        Storage::Indirect(_) | Storage::Static(_) => None,
    }
}

/// The return address and the callee, as DWARF 5 or GNU's extension of DWARF 4 states them.
fn call_site(entry: &Entry) -> Option<(Vaddr, EntryId)> {
    let (address, callee) = match entry.tag() {
        gimli::DW_TAG_call_site => (gimli::DW_AT_call_return_pc, gimli::DW_AT_call_origin),
        _ => (gimli::DW_AT_low_pc, gimli::DW_AT_abstract_origin),
    };
    let address = entry.unit.attr_address(entry.value(address)?).ok()??;
    Some((Vaddr(address), entry.reference(callee)?))
}
