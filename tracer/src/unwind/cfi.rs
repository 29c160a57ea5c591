//! A binary's call frame information, and the frames that framehop would have to guess at.
//!
//! framehop follows the stack and frame pointers only, and quietly falls back to frame pointers when
//! a rule uses any other register or reads memory. So each rule is looked at first, and the unusual
//! ones (realigned stacks, signal frames, values kept in APX or vector registers) are applied here.

use std::rc::Rc;

use foldhash::HashMap;
use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, LittleEndian, ParsedEhFrameHdr,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
};

use super::cursor::{Cursor, Framehop, Numbers, Stop, Walker};
use crate::binary::Binary;
use crate::model::{Arch, Vaddr};

/// A section that is held in memory.
type DwarfReader = gimli::EndianRcSlice<LittleEndian>;

const MAX_RULES: usize = 100_000;
const MAX_EXPRESSION_STEPS: u32 = 256;

/// How to get from the frame at one address to its caller's.
pub(super) struct Row {
    cfa: CfaRule<usize>,
    return_address: Option<RegisterRule<usize>>,
    fp: Option<RegisterRule<usize>>,
    /// One for each of [`Numbers::preserved`].
    preserved: Vec<Option<RegisterRule<usize>>>,
    encoding: gimli::Encoding,
    is_signal_frame: bool,
    /// The function signs its return address, with a rule that framehop cannot parse.
    is_signed: bool,
}

impl Row {
    /// Whether framehop can follow it.
    fn is_common(&self, numbers: Numbers) -> bool {
        use RegisterRule::{Offset, SameValue, Undefined};
        let is_on_stack =
            |rule: &Option<_>| matches!(rule, None | Some(Undefined | SameValue | Offset(_)));
        let is_followed =
            |register: gimli::Register| [numbers.sp, numbers.fp].contains(&register.0);
        matches!(self.cfa, CfaRule::RegisterAndOffset { register, .. } if is_followed(register))
            && is_on_stack(&self.return_address)
            && is_on_stack(&self.fp)
            && !self.is_signed
    }
}

pub(super) struct Tables {
    framehop: Framehop,
    eh_frame: EhFrame<DwarfReader>,
    index: Option<ParsedEhFrameHdr<DwarfReader>>,
    bases: BaseAddresses,
    /// Its rules are in `.debug_frame`, which only framehop reads.
    has_debug_frame: bool,
    rules: HashMap<Vaddr, Option<Row>>,
}

impl Tables {
    pub(super) fn load(binary: &Binary) -> Option<Self> {
        let base = binary
            .segments()
            .ok()?
            .iter()
            .map(|segment| segment.vaddr.0)
            .min()?;
        let section = |name| {
            binary
                .section(name)
                .map(|(at, bytes)| (at.0, Rc::<[u8]>::from(bytes)))
        };
        let range = |(at, bytes): &(u64, Rc<[u8]>)| *at..at.saturating_add(bytes.len() as u64);
        let (eh_frame, header) = (section(".eh_frame"), section(".eh_frame_hdr"));
        // A binary built without unwind tables still has the few of its start-up code.
        let debug_frame = section(".debug_frame").map(|(_, bytes)| bytes);
        let few = eh_frame.as_ref().map_or(0, |(_, bytes)| bytes.len());
        let debug_frame = debug_frame.filter(|bytes| bytes.len() > few);
        let [eh_frame, header] =
            [eh_frame, header].map(|found| found.filter(|_| debug_frame.is_none()));
        let has_debug_frame = debug_frame.is_some();
        let info = ExplicitModuleSectionInfo {
            base_svma: base,
            eh_frame_svma: eh_frame.as_ref().map(range),
            eh_frame: eh_frame.clone().map(|(_, bytes)| bytes),
            eh_frame_hdr_svma: header.as_ref().map(range),
            eh_frame_hdr: header.clone().map(|(_, bytes)| bytes),
            debug_frame,
            ..Default::default()
        };
        let module = Module::new(
            String::new(),
            base..base.saturating_add(u32::MAX.into()),
            base,
            info,
        );

        let (eh_frame, header) = (eh_frame.unwrap_or_default(), header.unwrap_or_default());
        let bases = BaseAddresses::default()
            .set_eh_frame(eh_frame.0)
            .set_eh_frame_hdr(header.0);
        let reader = |bytes| DwarfReader::new(bytes, LittleEndian);
        let mut eh_frame = EhFrame::from(reader(eh_frame.1));
        if binary.arch() == Ok(Arch::Arm64) {
            // Pointer authentication has an instruction of its own in the rules.
            eh_frame.set_vendor(gimli::Vendor::AArch64);
        }
        Some(Self {
            framehop: Framehop::new(module),
            eh_frame,
            index: EhFrameHdr::from(reader(header.1)).parse(&bases, 8).ok(),
            bases,
            has_debug_frame,
            rules: HashMap::default(),
        })
    }

    /// Whether the binary says how to unwind the frame at `vaddr`.
    pub(super) fn covers(&mut self, vaddr: Vaddr, numbers: Numbers) -> bool {
        self.remember_rule(vaddr, numbers);
        self.has_debug_frame || self.rules[&vaddr].is_some()
    }

    fn remember_rule(&mut self, vaddr: Vaddr, numbers: Numbers) {
        if !self.rules.contains_key(&vaddr) {
            if self.rules.len() > MAX_RULES {
                self.rules.clear();
            }
            self.rules.insert(vaddr, self.find(vaddr, numbers).ok());
        }
    }

    /// Moves from the frame at `vaddr` to its caller's.
    pub(super) fn step(
        &mut self,
        vaddr: Vaddr,
        cursor: &mut Cursor,
        walker: &mut Walker,
    ) -> Result<(), Stop> {
        let numbers = cursor.numbers;
        self.remember_rule(vaddr, numbers);
        let code = Some((&self.framehop, vaddr));
        let Some(row) = &self.rules[&vaddr] else {
            return walker.step(cursor, code);
        };
        let cfa = match &row.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                cursor.get(register.0)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, row, None, cursor)?,
        };
        let recover = |rule, number| self.recover(rule, number, row, cfa, cursor);
        let preserved = row.preserved.iter().zip(numbers.preserved);
        let preserved =
            Vec::from_iter(preserved.map(|(rule, &number)| (number, recover(rule, number))));
        if row.is_common(numbers) {
            walker.step(cursor, code)?;
        } else {
            let ip = recover(&row.return_address, numbers.return_address)?;
            let fp = match recover(&row.fp, numbers.fp) {
                Err(Stop::NotSampled(number)) if number != numbers.fp => {
                    return Err(Stop::NotSampled(number));
                }
                fp => fp.ok(),
            };
            cursor.enter_caller(ip, cfa, fp, row.is_signal_frame)?;
        }
        cursor.restore(&preserved);
        Ok(())
    }

    fn find(&self, vaddr: Vaddr, numbers: Numbers) -> gimli::Result<Row> {
        let Self {
            eh_frame, bases, ..
        } = self;
        let entry = match self.index.as_ref().and_then(|index| index.table()) {
            Some(table) => {
                table.fde_for_address(eh_frame, bases, vaddr.0, EhFrame::cie_from_offset)?
            }
            None => eh_frame.fde_for_address(bases, vaddr.0, EhFrame::cie_from_offset)?,
        };
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(eh_frame, bases, &mut context, vaddr.0)?;
        let rule = |number| row.register(gimli::Register(number));
        Ok(Row {
            cfa: row.cfa().clone(),
            return_address: row.register(entry.cie().return_address_register()),
            fp: rule(numbers.fp),
            preserved: numbers.preserved.iter().copied().map(rule).collect(),
            encoding: entry.cie().encoding(),
            is_signal_frame: entry.is_signal_trampoline(),
            is_signed: matches!(
                rule(gimli::AArch64::RA_SIGN_STATE.0),
                Some(RegisterRule::Constant(_))
            ),
        })
    }

    /// The value that the register `number` has in the caller.
    fn recover(
        &self,
        rule: &Option<RegisterRule<usize>>,
        number: u16,
        row: &Row,
        cfa: u64,
        cursor: &Cursor,
    ) -> Result<u64, Stop> {
        let evaluate = |expression| self.evaluate(expression, row, Some(cfa), cursor);
        match rule {
            None | Some(RegisterRule::SameValue) => cursor.get(number),
            Some(RegisterRule::Register(other)) => cursor.get(other.0),
            Some(RegisterRule::Offset(offset)) => cursor.read(cfa.wrapping_add_signed(*offset)),
            Some(RegisterRule::ValOffset(offset)) => Ok(cfa.wrapping_add_signed(*offset)),
            Some(RegisterRule::Expression(expression)) => cursor.read(evaluate(expression)?),
            Some(RegisterRule::ValExpression(expression)) => evaluate(expression),
            Some(_) => Err(Stop::Lost),
        }
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        row: &Row,
        cfa: Option<u64>,
        cursor: &Cursor,
    ) -> Result<u64, Stop> {
        let lost = |_| Stop::Lost;
        let mut evaluation = expression
            .get(&self.eh_frame)
            .map_err(lost)?
            .evaluation(row.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(lost)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(gimli::Value::Generic(cursor.get(register.0)?))
                }
                EvaluationResult::RequiresMemory {
                    address, size: 8, ..
                } => evaluation.resume_with_memory(gimli::Value::Generic(cursor.read(address)?)),
                _ => return Err(Stop::Lost),
            };
        }
        evaluation
            .value_result()
            .ok_or(Stop::Lost)?
            .to_u64(u64::MAX)
            .map_err(lost)
    }
}
