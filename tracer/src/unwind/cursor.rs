//! The registers of the frame that is being unwound, and the memory that was copied with them.

use crate::model::{Arch, Register, RegisterLayout, Registers, RuntimeAddr, StackCopy};

/// The bits of an arm64 return address that pointer authentication leaves alone.
const ARM64_ADDRESS: u64 = (1 << 48) - 1;
/// The DWARF numbers of x86's first registers, in the order of perf's mask. The last is `ip`.
const X86_64_NUMBERS: [u16; 9] = [0, 3, 2, 1, 4, 5, 6, 7, 16];
const X86_NUMBERS: [u16; 9] = [0, 3, 1, 2, 6, 7, 5, 4, 8];

/// Why unwinding ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    /// The frame is the first of its thread, so the stack is whole.
    Entry,
    /// It needs the register with this DWARF number.
    NotSampled(u16),
    /// The copy of the stack ends here, or the way to the caller is not known.
    Lost,
}

pub(super) type Value = Result<u64, Stop>;

/// The DWARF numbers of an architecture's registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Numbers {
    /// It is the highest of the general registers.
    pub ip: u16,
    pub sp: u16,
    pub fp: u16,
    /// One bit for each register that a function keeps for its caller.
    pub preserved: u64,
}

/// Where unwinding stands.
pub(super) struct Cursor<'a> {
    pub arch: Arch,
    pub numbers: Numbers,
    general: [Value; 33],
    /// One bit for each of those that an inner frame may have overwritten.
    overwritten: u64,
    /// Room for the registers that a step recovers.
    pub recovered: Vec<(u16, Value)>,
    /// The frame was interrupted, so its address is that of an instruction and no return address.
    pub is_interrupted: bool,
    is_innermost: bool,
    pub copy: &'a StackCopy,
    /// The address of each of the copy's frame records.
    record_addresses: Vec<u64>,
}

impl<'a> Cursor<'a> {
    /// `None` for a kind of process whose stacks are not known.
    pub(super) fn new(machine: Arch, copy: &'a StackCopy) -> Option<Self> {
        let is_64_bit = copy.registers.abi & Registers::ABI_64 != 0;
        let (arch, ip, sp, fp, preserved) = match (machine, is_64_bit) {
            (Arch::X86_64, true) => (Arch::X86_64, 16, 7, 6, 0xf048),
            (Arch::X86_64, false) => (Arch::X86, 8, 4, 5, 0xe8),
            (Arch::Arm64, true) => (Arch::Arm64, 32, 31, 29, 0x7ff << 19),
            _ => return None,
        };
        let mut cursor = Self {
            arch,
            numbers: Numbers {
                ip,
                sp,
                fp,
                preserved,
            },
            general: std::array::from_fn(|number| Err(Stop::NotSampled(number as u16))),
            overwritten: 0,
            recovered: Vec::new(),
            is_interrupted: true,
            is_innermost: true,
            copy,
            record_addresses: Vec::with_capacity(copy.frame_records.len()),
        };
        let bits = (0..=32).filter(|bit| copy.registers.mask >> bit & 1 != 0);
        for (bit, &value) in bits.zip(&copy.registers.values) {
            match (arch, bit) {
                (Arch::Arm64, _) => cursor.set(bit, Ok(value)),
                (Arch::X86, ..9) => {
                    cursor.set(X86_NUMBERS[usize::from(bit)], Ok(value & 0xffff_ffff))
                }
                (Arch::X86_64, ..9) => cursor.set(X86_64_NUMBERS[usize::from(bit)], Ok(value)),
                (Arch::X86_64, 16..24) => cursor.set(bit - 8, Ok(value)),
                _ => {}
            }
        }
        let mut address = cursor.get(fp).unwrap_or(0);
        for record in &copy.frame_records {
            cursor.record_addresses.push(address);
            address = cursor.word_of(record).unwrap_or(0);
        }
        Some(cursor)
    }

    /// The bytes in a pointer.
    pub(super) fn word_size(&self) -> u64 {
        if self.arch == Arch::X86 { 4 } else { 8 }
    }

    pub(super) fn get(&self, number: u16) -> Value {
        if number <= self.numbers.ip {
            return match self.overwritten >> number & 1 {
                0 => self.general[usize::from(number)],
                _ => Err(Stop::Lost),
            };
        }
        // Of a vector, this takes the lowest word.
        let all = self.copy.registers.iter(self.arch);
        let mut all =
            all.filter_map(|(register, value)| Some((register.dwarf?, *value.0.first()?)));
        match self.is_innermost {
            true => Ok(all
                .find(|it| it.0 == number)
                .ok_or(Stop::NotSampled(number))?
                .1),
            false => Err(Stop::Lost),
        }
    }

    /// Only the general registers are followed from frame to frame.
    pub(super) fn set(&mut self, number: u16, value: Value) {
        if number <= self.numbers.ip {
            self.general[usize::from(number)] = value;
            self.overwritten &= !(1 << number);
        }
    }

    pub(super) fn sp(&self) -> Value {
        self.get(self.numbers.sp)
    }

    pub(super) fn fp(&self) -> Value {
        self.get(self.numbers.fp)
    }

    pub(super) fn ip(&self) -> Result<RuntimeAddr, Stop> {
        self.get(self.numbers.ip).map(RuntimeAddr)
    }

    /// An address within the instruction that the frame is at.
    pub(super) fn inside(&self) -> Result<RuntimeAddr, Stop> {
        Ok(RuntimeAddr(
            self.ip()?.0.wrapping_sub((!self.is_interrupted).into()),
        ))
    }

    /// The word at an address of the stack.
    pub(super) fn read(&self, addr: u64) -> Value {
        let at = |start: u64, bytes: &[u8]| {
            self.word_of(bytes.get(addr.checked_sub(start)? as usize..)?)
        };
        if let Some(word) = self.copy.pieces.iter().find_map(|it| at(it.0, &it.1)) {
            return Ok(word);
        }
        let size = 2 * self.word_size() as usize;
        let mut records = self.record_addresses.iter().zip(&self.copy.frame_records);
        records
            .find_map(|(&start, record)| at(start, &record[..size]))
            .ok_or(Stop::Lost)
    }

    fn word_of(&self, bytes: &[u8]) -> Option<u64> {
        match self.arch {
            Arch::X86 => Some(u32::from_le_bytes(*bytes.first_chunk()?).into()),
            _ => Some(u64::from_le_bytes(*bytes.first_chunk()?)),
        }
    }

    /// Moves to the caller's frame. Of the other registers, only those with a bit in `kept` stay known.
    pub(super) fn enter_caller(&mut self, ip: u64, sp: Value, kept: u64) -> Result<(), Stop> {
        let ip = if self.arch == Arch::Arm64 {
            ip & ARM64_ADDRESS
        } else {
            ip
        };
        if (self.ip()?.0, self.sp()) == (ip, sp) && sp.is_ok() {
            return Err(Stop::Lost);
        }
        self.overwritten |= !kept;
        self.set(self.numbers.ip, Ok(ip));
        self.set(self.numbers.sp, sp);
        (self.is_innermost, self.is_interrupted) = (false, false);
        Ok(())
    }

    /// The name that `--user-regs` has for a DWARF register.
    pub(super) fn name_of(&self, number: u16) -> String {
        let is_x86 = self.arch == Arch::X86_64;
        let layout = if is_x86 {
            RegisterLayout::X86Simd
        } else {
            RegisterLayout::Arm64
        };
        let wide = (0..32)
            .map(|n| Register::x86_vector(n, 2))
            .chain((0..8).map(Register::x86_opmask));
        let mut all = layout
            .registers(u64::MAX)
            .map(|(register, _)| register)
            .chain(wide.filter(|_| is_x86));
        let found = all.find(|register| register.dwarf == Some(number));
        found.map_or_else(|| format!("number {number}"), |register| register.name)
    }
}
