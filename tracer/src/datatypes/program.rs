//! Analyses the functions of one binary, each when it is first asked about.

use std::rc::Rc;

use foldhash::HashMap;

use super::access::{Access, Result, Unknown};
use super::entries::{Entry, EntryId};
use super::index::Index;
use super::instruction::{Graph, Instruction, InstructionSet};
use super::interpreter::Interpreter;
use super::layout::Types;
use super::objects::TypeOffset;
use super::statics::Statics;
use super::value::{Base, Pointer};
use super::variables::Variables;
use super::{arm64, skid, tracker, x86};
use crate::binary::{Binary, Miss};
use crate::isa::Control;
use crate::model::{Arch, FileOffset, Vaddr};

const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// What is known of one instruction.
pub(super) struct Finding {
    pub start: Vaddr,
    /// What it touches.
    pub own: Result<Rc<Access>>,
    /// What an imprecise sample at its address stands for.
    pub skidded: Result<Rc<Access>>,
}

pub(super) struct Program {
    isa: &'static InstructionSet,
    types: Types,
    statics: Statics,
    /// The findings for each instruction of the analysed functions, in order of address.
    functions: HashMap<EntryId, Result<Vec<Finding>>>,
}

impl Program {
    pub(super) fn open(binary: &Binary) -> Result<Self> {
        let isa = match binary.arch().map_err(|_| Unknown::NoCode)? {
            Arch::X86_64 => &x86::MACHINE,
            Arch::Arm64 => &arm64::MACHINE,
            Arch::X86 | Arch::Unknown => return Err(Unknown::OtherArchitecture),
        };
        let dwarf = binary.dwarf().map_err(|miss| match miss {
            Miss::NoDebugInfo => Unknown::NoDebugInfo,
            _ => Unknown::BadDebugInfo,
        })?;
        Ok(Self {
            isa,
            types: Types::new(Index::new(dwarf)),
            statics: Statics::read(binary),
            functions: HashMap::default(),
        })
    }

    /// The findings from the instruction at `address` to the end of its function.
    pub(super) fn findings_from(&mut self, binary: &Binary, address: Vaddr) -> Result<&[Finding]> {
        let function = self.types.index.function(address)?;
        if !self.functions.contains_key(&function) {
            let findings = self.analyse(binary, function);
            self.functions.insert(function, findings);
        }
        let findings = self.functions[&function].as_ref().map_err(|why| *why)?;
        let first = findings.binary_search_by_key(&address, |it| it.start);
        Ok(&findings[first.map_err(|_| Unknown::NoCode)?..])
    }

    pub(super) fn global(&self, address: Vaddr, size: u64) -> Result<Access> {
        if !self.statics.span.contains(&address.0) {
            return Err(Unknown::NoVariable);
        }
        let pointer = Pointer {
            base: Base::Static,
            offset: address.0 as i64,
            stride: None,
        };
        let global = TypeOffset::of(&self.types, pointer, &[])?;
        Ok(Access {
            variable: global.variable_name(&self.types),
            ..global.describe(&self.types, size)?
        })
    }

    fn analyse(&self, binary: &Binary, function: EntryId) -> Result<Vec<Finding>> {
        let function = self.types.index.entries.get(function)?;
        let (mut instructions, entry) = self.decode(binary, &function)?;
        function
            .entries
            .spend(instructions.len() * size_of::<Finding>())?;
        let variables = Variables::read(&self.types, &function, &instructions)?;
        let interpreter = Interpreter {
            isa: self.isa,
            types: &self.types,
            statics: &self.statics,
            variables: &variables,
        };
        for call in instructions
            .iter_mut()
            .filter(|it| matches!(it.control, Control::Call(_)))
        {
            if interpreter
                .callee(call)
                .is_some_and(|it| it.holder_of(gimli::DW_AT_noreturn).is_some())
            {
                call.control = Control::Stop;
            }
        }
        let graph = Graph::new(instructions, entry).ok_or(Unknown::NoCode)?;
        let accesses = tracker::track(&graph, &interpreter)?;
        let accesses = Vec::from_iter(accesses.into_iter().map(|it| it.map(Rc::new)));
        let finding = |(at, instruction): (usize, &Instruction)| Finding {
            start: instruction.start,
            own: accesses[at].clone(),
            skidded: skid::blame(&graph, at, &accesses),
        };
        Ok(graph.instructions.iter().enumerate().map(finding).collect())
    }

    /// A function's instructions in order, with those of its cold part, and its entry.
    fn decode(&self, binary: &Binary, function: &Entry) -> Result<(Vec<Instruction>, Vaddr)> {
        let ranges = function.ranges()?;
        let sizes = ranges.iter().map(|range| range.end - range.start);
        let size = sizes.fold(0, u64::saturating_add);
        if size > MAX_FUNCTION_BYTES {
            return Err(Unknown::BadDebugInfo);
        }
        function.entries.spend(size as usize)?;
        let mut instructions = Vec::new();
        for range in &ranges {
            let start = binary
                .offset(Vaddr(range.start))
                .map_err(|_| Unknown::NoCode)?;
            let end = FileOffset(start.0.saturating_add(range.end - range.start));
            let code = binary.code(start..end).map_err(|_| Unknown::NoCode)?;
            let is_relocatable = self.statics.is_relocatable();
            instructions.extend((self.isa.decode)(&code, Vaddr(range.start), is_relocatable));
        }
        instructions.sort_by_key(|it| it.start);
        instructions.dedup_by_key(|it| it.start);
        Ok((
            instructions,
            Vaddr(ranges.first().ok_or(Unknown::NoCode)?.start),
        ))
    }
}
