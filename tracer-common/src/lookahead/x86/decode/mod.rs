//! Decodes x86-64 instructions by table.

mod general;
mod numeric;
pub mod op;
mod operand;
mod prefix;
mod table;
mod vector;

use bytemuck::Zeroable;

use self::op::{DOUBLED_BY_W, FloatOp, Op};
use self::operand::Field;
use self::prefix::{Evex, Prefixes};
pub use self::table::Encoding;
use self::table::{Form, TABLE};
use super::registers::Register;
use crate::lookahead::core::value::{funnel, sign_extend};

const LONGEST_INSTRUCTION: u64 = 15;

/// What is done with an instruction's memory operand, as a set of bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
pub struct Access(u8);

impl Access {
    pub const NONE: Self = Self(0);
    /// Its address is computed.
    pub const ADDRESS: Self = Self(1);
    pub const LOAD: Self = Self(2);
    pub const STORE: Self = Self(4);
    pub const LOAD_VECTOR: Self = Self(8);
    pub const STORE_VECTOR: Self = Self(16);
    /// A skipped instruction reads it, and so faults if it is not mapped.
    pub const PROBE: Self = Self(32);
    /// It must be aligned to its size in every encoding.
    pub const ALIGNED: Self = Self(64);
    /// It need not be aligned even in the legacy encoding.
    pub const UNALIGNED: Self = Self(128);

    #[inline(always)]
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A decoded instruction. It does not depend on where the instruction lies.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct Instruction {
    /// Sign-extended.
    pub immediate: u64,
    /// The memory operand is at `segment + base + (index << scale) + displacement`.
    pub displacement: i32,
    pub segment: Register,
    pub base: Register,
    pub index: Register,
    pub scale: u8,
    pub op: Op,
    pub length: u8,
    pub destination: Register,
    pub a: Register,
    pub b: Register,
    pub access: Access,
    /// The size in bytes of the operation, and of the operand in ModRM's r/m.
    pub size: u8,
    pub rm_size: u8,
    pub opcode: u8,
    pub encoding: Encoding,
    pub evex: Evex,
    pub is_locked: bool,
    /// The size of the one element that the memory operand repeats, or 0.
    pub broadcast: u8,
    wide: bool,
}

/// The bytes of an instruction that are yet to be decoded. Shifting them along, and not indexing
/// them, spares the verifier from telling apart each place at which a field can start.
struct Bytes {
    low: u64,
    high: u64,
    taken: u64,
}

impl Bytes {
    #[inline(always)]
    fn peek(&self) -> u64 {
        self.low & 0xff
    }

    /// Passes over fewer than eight bytes.
    #[inline(always)]
    fn skip(&mut self, count: u64) {
        self.low = funnel(self.low, self.high, count);
        self.high >>= count % 8 * 8;
        self.taken += count;
    }

    #[inline(always)]
    fn take(&mut self) -> u64 {
        let byte = self.peek();
        self.skip(1);
        byte
    }
}

impl Instruction {
    /// The size in bytes of a vector operation's elements.
    #[inline(always)]
    pub fn element_size(&self) -> u64 {
        let (Op::Lanes(_, size)
        | Op::LanesToMask(_, size)
        | Op::Shuffle(_, size)
        | Op::Element(_, size)
        | Op::Each(_, size)
        | Op::Float(_, size)
        | Op::Floats(_, size)) = self.op
        else {
            return 8;
        };
        u64::from(size & !DOUBLED_BY_W) << ((size / DOUBLED_BY_W) & u8::from(self.wide))
    }

    /// 4 or 8 bytes, as the W bit says.
    #[inline(always)]
    pub fn general_size(&self) -> u64 {
        4 << u8::from(self.wide)
    }

    /// How many bytes of memory the operand in ModRM takes.
    #[inline(always)]
    pub fn memory_size(&self) -> u8 {
        if self.broadcast == 0 {
            self.rm_size
        } else {
            self.broadcast
        }
    }

    /// Whether a write mask goes by the elements of [`Self::element_size`].
    #[inline(always)]
    pub fn has_a_mask_bit_for_each_element(&self) -> bool {
        let is_plain = match self.op {
            Op::Floats(op, _) => !matches!(op, FloatOp::Truncate | FloatOp::ToInteger),
            op => matches!(op, Op::Lanes(..) | Op::Each(..) | Op::Shuffle(..)),
        };
        is_plain && !self.evex.rounds()
    }

    /// The address bits of a vector operand that must be zero, or else the instruction faults.
    #[inline(always)]
    pub fn alignment_mask(&self) -> u64 {
        let by_encoding = self.encoding == Encoding::Legacy && self.rm_size == 16;
        let is_needed =
            self.access.has(Access::ALIGNED) | by_encoding & !self.access.has(Access::UNALIGNED);
        u64::from(self.rm_size).wrapping_sub(1) * u64::from(is_needed)
    }

    /// Decodes the instruction that starts `offset % 8` bytes into `words`. What cannot be decoded
    /// is [`Op::Unknown`], with a length that is not to be trusted.
    #[inline(always)]
    pub fn decode(&mut self, words: [u64; 3], offset: u64) {
        let mut bytes = Bytes {
            low: funnel(words[0], words[1], offset),
            high: funnel(words[1], words[2], offset),
            taken: 0,
        };
        let prefixes = Prefixes::take(&mut bytes);
        self.encoding = prefixes.encoding();
        self.evex = prefixes.evex();
        self.wide = prefixes.is_wide();
        self.is_locked = prefixes.is_locked();
        self.opcode = bytes.take() as u8;
        let form = TABLE.form(prefixes.page(), self.opcode, bytes.peek());
        self.op = form.op;
        self.segment = if matches!(form.op, Op::LoadAddress) {
            Register::ZERO
        } else {
            prefixes.segment()
        };

        let sizes = &TABLE.sizes[prefixes.size_index()];
        self.size = sizes[usize::from(form.width) % 32];
        self.rm_size = sizes[usize::from(form.rm_width) % 32];
        let immediate_size = u64::from(sizes[usize::from(form.immediate_width) % 32]);

        let modrm = if form.has_modrm {
            bytes.take()
        } else {
            0xc0 | u64::from(self.opcode & 7)
        };
        self.broadcast = 0;
        let rm = if modrm >= 0xc0 {
            self.access = Access::NONE;
            modrm & 7 | prefixes.base_extension()
        } else {
            self.access = form.access;
            self.broadcast = self.evex.take_broadcast() * self.general_size() as u8;
            self.decode_address(&mut bytes, modrm, prefixes);
            Register::MEMORY.0.into()
        };
        self.name_operands(
            form,
            modrm >> 3 & 7 | prefixes.reg_extension(),
            rm,
            prefixes,
        );

        self.immediate = if immediate_size == 0 {
            0
        } else {
            sign_extend(bytes.low, immediate_size)
        };
        let length = bytes.taken + immediate_size;
        self.length = length.min(LONGEST_INSTRUCTION) as u8;
        if length > LONGEST_INSTRUCTION || self.size == 0 {
            self.op = Op::Unknown;
        }
        // Linkers pad direct calls with the prefix for 32-bit addresses. Little else has it.
        if prefixes.has_short_addresses() && !matches!(self.op, Op::Call | Op::Nothing) {
            self.op = Op::Unknown;
        }
    }

    #[inline(always)]
    fn decode_address(&mut self, bytes: &mut Bytes, modrm: u64, prefixes: Prefixes) {
        const HAS_SIB: u64 = 4;
        const NO_BASE: u64 = 5;
        let mut base = modrm & 7;
        let mut instead_of_base = Register::IP;
        self.index = Register::ZERO;
        if base == HAS_SIB {
            let sib = bytes.take();
            let index = Register((sib >> 3 & 7 | prefixes.index_extension()) as u8);
            if index != Register::SP {
                self.index = index;
            }
            self.scale = (sib >> 6) as u8;
            base = sib & 7;
            instead_of_base = Register::ZERO;
        }
        self.base = Register((base | prefixes.base_extension()) as u8);
        self.displacement = 0;
        if modrm >> 6 == 1 {
            let unit = if self.encoding == Encoding::Evex {
                self.memory_size()
            } else {
                1
            };
            self.displacement = i32::from(bytes.take() as i8) * i32::from(unit);
        } else if modrm >> 6 == 2 || base == NO_BASE {
            self.displacement = bytes.low as i32;
            bytes.skip(4);
            if modrm >> 6 == 0 {
                self.base = instead_of_base;
            }
        }
    }

    #[inline(always)]
    fn name_operands(&mut self, form: &Form, reg: u64, rm: u64, prefixes: Prefixes) {
        let at = |field: Field, register: u64| register << (8 * field as u64);
        let mut registers = at(Field::Reg, reg) | at(Field::Rm, rm);
        registers |= at(Field::RegByte, prefixes.byte_register(reg));
        registers |= at(Field::RmByte, prefixes.byte_register(rm));
        registers |= at(Field::RmVector, rm | prefixes.vector_extension());
        registers |= match prefixes.vex_register() {
            Some(extra) => at(Field::VexOrReg, extra) | at(Field::VexOrRm, extra),
            None => at(Field::VexOrReg, reg) | at(Field::VexOrRm, rm),
        };
        let name = |operand: usize| {
            Register((registers >> (form.fields[operand] % 64)) as u8 | form.implied[operand].0)
        };
        self.destination = name(0);
        self.a = name(1);
        self.b = name(2);
    }
}
