//! Turns the rules of the opcode tables into arrays, at compile time.
//!
//! A rule is a pattern, an operation, and its destination, `a`, `b` and perhaps an immediate. A
//! pattern is made of these words, in this order:
//!
//! | Words | Meaning | If left out |
//! |---|---|---|
//! | `sse`, `vex`, `evex` | the encodings: legacy, VEX, EVEX | legacy |
//! | `np`, `p66`, `pF3`, `pF2` | the mandatory prefixes: none, or that one | any |
//! | `0F:`, `38:`, `3A:` | the opcode map | one-byte opcodes |
//! | `/0` to `/7` | the values of ModRM's reg | any |
//! | `mem`, `reg` | whether ModRM names memory or a register | either |
//! | `90`, `50-57` | the opcodes | |
//!
//! A later rule overrides an earlier one.

use super::op::Op;
use super::operand::{self, Class, Field, Operand, Width};
use super::{Access, general, numeric, vector};
use crate::lookahead::x86::registers::Register;

pub struct Rule {
    pub pattern: &'static str,
    pub op: Op,
    pub operands: &'static [Operand],
}

macro_rules! rules {
    ($($pattern:literal $op:expr, $($operand:ident)*;)*) => {
        &[$(Rule { pattern: $pattern, op: $op, operands: &[$($operand),*] }),*]
    };
}
pub(super) use rules;

/// A rule, as the decoder reads it.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Form {
    pub op: Op,
    pub has_modrm: bool,
    /// What happens to the operand in ModRM, if that is memory.
    pub access: Access,
    /// For the destination, `a` and `b`: eight times its [`Field`].
    pub fields: [u8; 3],
    pub implied: [Register; 3],
    /// The [`Width`]s of the operation, of the operand in ModRM and of the immediate. They are
    /// plain numbers so that the compiler keeps the masks that the verifier needs to see.
    pub width: u8,
    pub rm_width: u8,
    pub immediate_width: u8,
}

impl Form {
    /// An unknown form includes ModRM in its length. That byte may be what made it unknown, so the
    /// fetch has to make sure that the byte was really read.
    const UNKNOWN: Self = Self::new(&Rule {
        pattern: "",
        op: Op::Unknown,
        operands: &[operand::M],
    });

    const fn new(rule: &Rule) -> Self {
        let mut form = Self {
            op: rule.op,
            has_modrm: false,
            access: Access::NONE,
            fields: [Field::Implied as u8; 3],
            implied: [Register::ZERO; 3],
            width: Width::Qword as u8,
            rm_width: Width::Qword as u8,
            immediate_width: Width::Absent as u8,
        };
        // Backward, so that the first operand with a width gives the operation its own.
        let mut index = rule.operands.len();
        while index > 0 {
            index -= 1;
            form.add(index, &rule.operands[index]);
        }
        if form.fields[0] == 0 && form.implied[0].0 == operand::__.implied.0 {
            form.implied[0] = Register::DISCARD;
        }
        form
    }

    const fn add(&mut self, index: usize, operand: &Operand) {
        if index < 3 {
            self.fields[index] = operand.field as u8 * 8;
            self.implied[index] = operand.implied;
        }
        if let Class::Immediate = operand.class {
            self.immediate_width = operand.width as u8;
            return;
        }
        if !matches!(operand.width, Width::Absent) {
            self.width = operand.width as u8;
        }
        self.has_modrm |= !matches!(operand.class, Class::Bare);
        let access = match (operand.class, index) {
            (Class::Integer, 0) => Access::STORE,
            (Class::Integer, _) => Access::LOAD,
            (Class::Vector | Class::AlignedVector | Class::UnalignedVector, 0) => {
                Access::STORE_VECTOR
            }
            (Class::Vector | Class::AlignedVector | Class::UnalignedVector, _) => {
                Access::LOAD_VECTOR
            }
            (Class::Probed, _) => Access::PROBE,
            (Class::Address, _) => Access::NONE,
            _ => return,
        };
        let alignment = match operand.class {
            Class::AlignedVector => Access::ALIGNED,
            Class::UnalignedVector => Access::UNALIGNED,
            _ => Access::NONE,
        };
        self.access.0 |= access.0 | alignment.0 | Access::ADDRESS.0;
        self.rm_width = operand.width as u8;
    }
}

/// How an opcode is introduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bytemuck::Zeroable)]
#[repr(u8)]
pub enum Encoding {
    Legacy,
    Vex,
    Evex,
}

/// One page of 256 opcodes for each encoding, map and mandatory prefix.
const PAGES: usize = 3 * 4 * 4;
const FORMS: usize = 1024;
const GROUPS: usize = 256;
/// Marks an entry as the number of a group, in which ModRM picks the form.
const GROUP: u16 = 0x8000;

pub struct Table {
    forms: [Form; FORMS],
    pub sizes: [[u8; 32]; 16],
    opcodes: [[u16; 256]; PAGES],
    /// By ModRM's reg, plus 8 if it names a register.
    groups: [[u16; 16]; GROUPS],
    groups_used: usize,
}

pub static TABLE: Table = {
    let mut table = Table {
        forms: [Form::UNKNOWN; FORMS],
        sizes: operand::SIZES,
        opcodes: [[0; 256]; PAGES],
        groups: [[0; 16]; GROUPS],
        groups_used: 0,
    };
    let next = table.add_rules(1, general::RULES);
    let next = table.add_rules(next, vector::RULES);
    table.add_rules(next, numeric::RULES);
    table
};

/// The number of a page. `map` and `prefix` are numbered as in VEX.
#[inline(always)]
pub const fn page(encoding: Encoding, map: u64, prefix: u64) -> u64 {
    encoding as u64 * 16 + map * 4 + prefix
}

impl Table {
    /// The form of an opcode, given the byte after it.
    #[inline(always)]
    pub fn form(&self, page: u64, opcode: u8, modrm: u64) -> &Form {
        let mut entry = self
            .opcodes
            .get(page as usize)
            .map_or(0, |page| page[usize::from(opcode)]);
        if entry & GROUP != 0 {
            let names_register = (modrm >> 6 & modrm >> 7) & 1;
            let slot = (modrm >> 3 & 7) + 8 * names_register;
            entry = self.groups[usize::from(entry) % GROUPS][slot as usize];
        }
        &self.forms[usize::from(entry) % FORMS]
    }

    const fn add_rules(&mut self, first: usize, rules: &[Rule]) -> usize {
        let mut index = 0;
        while index < rules.len() {
            self.forms[first + index] = Form::new(&rules[index]);
            self.add_pattern(rules[index].pattern.as_bytes(), first + index);
            index += 1;
        }
        first + index
    }

    const fn add_pattern(&mut self, mut pattern: &[u8], form: usize) {
        let mut scope = Scope {
            encodings: 0,
            prefixes: 0,
            map: 0,
            regs: 0,
            modes: 0xffff,
        };
        while !pattern.is_empty() {
            let mut length = 0;
            while length < pattern.len() && pattern[length] != b' ' {
                length += 1;
            }
            let (word, rest) = pattern.split_at(length);
            pattern = if let [_, rest @ ..] = rest {
                rest
            } else {
                rest
            };
            match *word {
                [b's', b's', b'e'] => scope.encodings |= 1 << Encoding::Legacy as u8,
                [b'v', b'e', b'x'] => scope.encodings |= 1 << Encoding::Vex as u8,
                [b'e', b'v', b'e', b'x'] => scope.encodings |= 1 << Encoding::Evex as u8,
                [b'n', b'p'] => scope.prefixes |= 1,
                [b'p', b'6', b'6'] => scope.prefixes |= 2,
                [b'p', b'F', b'3'] => scope.prefixes |= 4,
                [b'p', b'F', b'2'] => scope.prefixes |= 8,
                [b'0', b'F', b':'] => scope.map = 1,
                [b'3', b'8', b':'] => scope.map = 2,
                [b'3', b'A', b':'] => scope.map = 3,
                [b'/', reg] => scope.regs |= 0x0101 << (reg - b'0'),
                [b'm', b'e', b'm'] => scope.modes = 0x00ff,
                [b'r', b'e', b'g'] => scope.modes = 0xff00,
                [a, b] => self.add_opcodes(&scope, hex(a, b), hex(a, b), form),
                [a, b, b'-', c, d] => self.add_opcodes(&scope, hex(a, b), hex(c, d), form),
                _ => panic!("not a word of a pattern"),
            }
        }
    }

    const fn add_opcodes(&mut self, scope: &Scope, first: usize, last: usize, form: usize) {
        let encodings = if scope.encodings == 0 {
            1
        } else {
            scope.encodings
        };
        let prefixes = if scope.prefixes == 0 {
            15
        } else {
            scope.prefixes
        };
        let slots = scope.modes & if scope.regs == 0 { 0xffff } else { scope.regs };
        self.forms[form].has_modrm |= slots != 0xffff;
        let mut combination = 0;
        while combination < 3 * 4 {
            let (encoding, prefix) = (combination / 4, combination % 4);
            let mut opcode = first;
            while encodings >> encoding & prefixes >> prefix & 1 != 0 && opcode <= last {
                self.set(
                    encoding * 16 + scope.map * 4 + prefix,
                    opcode,
                    slots,
                    form as u16,
                );
                opcode += 1;
            }
            combination += 1;
        }
    }

    const fn set(&mut self, page: usize, opcode: usize, slots: u16, form: u16) {
        let entry = &mut self.opcodes[page][opcode];
        if slots == 0xffff {
            *entry = form;
            return;
        }
        if *entry & GROUP == 0 {
            self.groups[self.groups_used] = [*entry; 16];
            *entry = GROUP | self.groups_used as u16;
            self.groups_used += 1;
        }
        let mut slot = 0;
        while slot < 16 {
            if slots >> slot & 1 != 0 {
                self.groups[(*entry & !GROUP) as usize][slot] = form;
            }
            slot += 1;
        }
    }
}

/// What the words of a pattern have said so far. All but `map` are sets of bits.
struct Scope {
    encodings: u8,
    prefixes: u8,
    map: usize,
    regs: u16,
    modes: u16,
}

const fn hex(high: u8, low: u8) -> usize {
    let (high, low) = ((high as char).to_digit(16), (low as char).to_digit(16));
    (high.expect("not an opcode") * 16 + low.expect("not an opcode")) as usize
}
