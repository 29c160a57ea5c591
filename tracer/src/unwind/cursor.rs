//! The registers of the frame that is being unwound, and the memory that was copied with them.

use crate::model::{Arch, Register, RegisterLayout, Registers, RuntimeAddr, StackCopy};

/// The bits of an arm64 return address that pointer authentication leaves alone.
const ARM64_ADDRESS: u64 = (1 << 48) - 1;
/// The DWARF numbers that 32-bit x86 has for the first registers of x86-64.
const X86_NUMBERS: [usize; 8] = [0, 2, 1, 3, 6, 7, 5, 4];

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
    /// The frame was interrupted, so its address is that of an instruction and no return address.
    pub is_interrupted: bool,
    is_innermost: bool,
    pub copy: &'a StackCopy,
    /// The address of each of the copy's frame records.
    record_addresses: Vec<u64>,
    /// The index of the piece that was read last.
    last_piece: std::cell::Cell<usize>,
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
            is_interrupted: true,
            is_innermost: true,
            copy,
            record_addresses: Vec::with_capacity(copy.frame_records.len()),
            last_piece: 0.into(),
        };
        for (number, value) in cursor.sampled(machine) {
            match (arch, usize::from(number)) {
                (Arch::X86, 16) => cursor.set(ip, Ok(value)),
                (Arch::X86, number @ ..8) => {
                    cursor.general[X86_NUMBERS[number]] = Ok(value as u32 as u64)
                }
                (Arch::X86, _) => {}
                _ => cursor.set(number, Ok(value)),
            }
        }
        let mut address = cursor.get(fp).unwrap_or(0);
        for record in &copy.frame_records {
            cursor.record_addresses.push(address);
            address = cursor.word_of(record).unwrap_or(0);
        }
        Some(cursor)
    }

    /// The registers of the sample, by their DWARF numbers. Of a vector, its lowest word.
    fn sampled(&self, machine: Arch) -> impl Iterator<Item = (u16, u64)> + use<'a> {
        let registers = self.copy.registers.iter(machine);
        registers.filter_map(|(register, value)| Some((register.dwarf?, *value.0.first()?)))
    }

    /// The bytes in a pointer.
    pub(super) fn word_size(&self) -> u64 {
        if self.arch == Arch::X86 { 4 } else { 8 }
    }

    pub(super) fn get(&self, number: u16) -> Value {
        if number <= self.numbers.ip {
            return self.general[usize::from(number)];
        }
        let mut all = self.sampled(self.arch);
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
        // The next word is mostly in the same piece as the last, or in the one after.
        let (pieces, last) = (&self.copy.pieces, self.last_piece.get());
        for index in (last..pieces.len()).chain(0..last) {
            if let Some(word) = at(pieces[index].0, &pieces[index].1) {
                self.last_piece.set(index);
                return Ok(word);
            }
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
        for number in (0..self.numbers.ip).filter(|it| kept >> it & 1 == 0) {
            self.set(number, Err(Stop::Lost));
        }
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
