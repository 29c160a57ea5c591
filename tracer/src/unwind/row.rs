//! One row of a table of unwind rules: how to get from the frame at one address to its caller's.

use gimli::{
    CfaRule, EndianSlice, EvaluationResult, LittleEndian, Reader, RegisterRule, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

use super::cursor::{Cursor, Stop, Value};

const MAX_EXPRESSION_BYTES: usize = 256;
const MAX_EXPRESSION_STEPS: u32 = 256;
/// No architecture has more general registers.
const MAX_REGISTER: u16 = 32;

/// A way to work a number out. The CFA is the stack pointer from before the call.
enum Formula {
    Unknown,
    Register(u16, i64),
    Cfa(i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
struct Saved {
    number: u16,
    formula: Formula,
    /// The formula gives the address of the value.
    is_in_memory: bool,
}

pub(super) struct Row {
    cfa: Formula,
    saved: Box<[Saved]>,
    return_address: u16,
    encoding: gimli::Encoding,
    is_signal_frame: bool,
}

impl Row {
    /// Copies a row out of its section.
    pub(super) fn new<R: Reader<Offset = usize>>(
        row: &UnwindTableRow<usize>,
        common: &gimli::CommonInformationEntry<R>,
        section: &impl UnwindSection<R>,
    ) -> gimli::Result<Self> {
        let expression = |it: &UnwindExpression<usize>| -> gimli::Result<_> {
            Ok(match it.length {
                ..=MAX_EXPRESSION_BYTES => {
                    Formula::Expression(it.get(section)?.0.to_slice()?.into())
                }
                _ => Formula::Unknown,
            })
        };
        let mut saved = Vec::new();
        for (register, rule) in row.registers().filter(|it| it.0.0 <= MAX_REGISTER) {
            let (formula, is_in_memory) = match rule {
                RegisterRule::SameValue => (Formula::Register(register.0, 0), false),
                RegisterRule::Register(other) => (Formula::Register(other.0, 0), false),
                RegisterRule::Offset(offset) => (Formula::Cfa(*offset), true),
                RegisterRule::ValOffset(offset) => (Formula::Cfa(*offset), false),
                RegisterRule::Expression(it) => (expression(it)?, true),
                RegisterRule::ValExpression(it) => (expression(it)?, false),
                _ => (Formula::Unknown, false),
            };
            saved.push(Saved {
                number: register.0,
                formula,
                is_in_memory,
            });
        }
        Ok(Self {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Formula::Register(register.0, *offset)
                }
                CfaRule::Expression(it) => expression(it)?,
            },
            saved: saved.into(),
            return_address: common.return_address_register().0,
            encoding: common.encoding(),
            is_signal_frame: common.is_signal_trampoline(),
        })
    }

    fn rule_of(&self, number: u16) -> Option<&Saved> {
        self.saved.iter().find(|it| it.number == number)
    }

    /// Moves the cursor to the caller's frame.
    pub(super) fn step(&self, cursor: &mut Cursor) -> Result<(), Stop> {
        let (numbers, return_rule) = (cursor.numbers, self.rule_of(self.return_address));
        if let Some(Saved {
            formula: Formula::Unknown,
            is_in_memory: false,
            ..
        }) = return_rule
        {
            return Err(Stop::Entry);
        }
        let cfa = match (
            self.compute(&self.cfa, Err(Stop::Lost), cursor),
            self.rule_of(numbers.fp),
        ) {
            // On arm64 a step by the frame pointer leaves the stack pointer unknown. But the frame
            // pointer shows where this frame has saved the one before.
            (
                Err(_),
                Some(Saved {
                    formula: Formula::Cfa(offset),
                    ..
                }),
            ) if cursor.sp() == Err(Stop::Lost) => {
                cursor.fp()?.wrapping_sub(offset.cast_unsigned())
            }
            (cfa, _) => cfa?,
        };
        // Each rule speaks of this frame's registers, so none is changed until all are worked out.
        let mut values = std::mem::take(&mut cursor.recovered);
        values.extend(
            self.saved
                .iter()
                .map(|it| (it.number, self.recover(it, cfa, cursor))),
        );
        let of = |wanted| values.iter().find(|it| it.0 == wanted).map(|it| it.1);
        let ip = of(self.return_address).unwrap_or_else(|| cursor.get(self.return_address))?;
        cursor.enter_caller(ip, of(numbers.sp).unwrap_or(Ok(cfa)), numbers.preserved)?;
        for (number, value) in values.drain(..) {
            // Only a signal gives a frame back the link register that it had.
            if number != numbers.ip && (number != self.return_address || self.is_signal_frame) {
                cursor.set(number, value);
            }
        }
        (cursor.recovered, cursor.is_interrupted) = (values, self.is_signal_frame);
        Ok(())
    }

    fn recover(&self, saved: &Saved, cfa: u64, cursor: &Cursor) -> Value {
        let result = self.compute(&saved.formula, Ok(cfa), cursor)?;
        match saved.is_in_memory {
            false => Ok(result),
            // An epilogue has taken the register back, and compilers leave its rule as it was.
            true if cursor.is_interrupted && cursor.sp().is_ok_and(|sp| result < sp) => {
                cursor.get(saved.number)
            }
            true => cursor.read(result),
        }
    }

    fn compute(&self, formula: &Formula, cfa: Value, cursor: &Cursor) -> Value {
        match formula {
            Formula::Unknown => Err(Stop::Lost),
            Formula::Register(number, offset) => {
                Ok(cursor.get(*number)?.wrapping_add_signed(*offset))
            }
            Formula::Cfa(offset) => Ok(cfa?.wrapping_add_signed(*offset)),
            Formula::Expression(bytes) => self.evaluate(bytes, cfa, cursor),
        }
    }

    fn evaluate(&self, bytes: &[u8], cfa: Value, cursor: &Cursor) -> Value {
        let (lost, word) = (|_| Stop::Lost, gimli::Value::Generic);
        let expression = gimli::Expression(EndianSlice::new(bytes, LittleEndian));
        let mut evaluation = expression.evaluation(self.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Ok(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(lost)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(word(cursor.get(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size, .. }
                    if u64::from(size) == cursor.word_size() =>
                {
                    evaluation.resume_with_memory(word(cursor.read(address)?))
                }
                _ => return Err(Stop::Lost),
            };
        }
        let result = evaluation.value_result().ok_or(Stop::Lost)?;
        result.to_u64(u64::MAX).map_err(lost)
    }
}
