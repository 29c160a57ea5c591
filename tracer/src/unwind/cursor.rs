//! The registers and stack of the frame being unwound, and framehop's step from one to the next.

use std::rc::Rc;

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Module, Unwinder};

use crate::model::{Arch, Register, RegisterLayout, Registers, RuntimeAddr, Vaddr};

/// The bits of an arm64 return address that pointer authentication leaves alone.
const ARM64_ADDRESS: u64 = (1 << 48) - 1;

/// Why unwinding ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    /// It needs the register with this DWARF number.
    NotSampled(u16),
    /// The stack or its copy ends here, or no unwinding rule covers the frame.
    Lost,
}

/// The DWARF numbers of the registers that are followed from frame to frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Numbers {
    pub ip: u16,
    pub sp: u16,
    pub fp: u16,
    pub return_address: u16,
    /// The others that a function keeps for its caller.
    pub preserved: &'static [u16],
}

/// Where unwinding stands: one frame's registers, and the copy of the stack.
pub(super) struct Cursor<'a> {
    arch: Arch,
    pub numbers: Numbers,
    /// The registers that are known, by DWARF number. Of a vector, its lowest word.
    values: Vec<(u16, u64)>,
    /// In an outer frame, each register that is unknown only because another was not sampled.
    wanting: Vec<(u16, u16)>,
    is_innermost: bool,
    /// The frame was interrupted, so its address is that of an instruction and no return address.
    interrupted: bool,
    stack: &'a [u8],
    stack_start: Option<u64>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(arch: Arch, registers: &Registers, stack: &'a [u8]) -> Option<Self> {
        let numbers = match arch {
            Arch::X86_64 => Numbers {
                ip: 16,
                sp: 7,
                fp: 6,
                return_address: 16,
                preserved: &[3, 12, 13, 14, 15],
            },
            Arch::Arm64 => Numbers {
                ip: 32,
                sp: 31,
                fp: 29,
                return_address: 30,
                preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
            },
            Arch::X86 | Arch::Unknown => return None,
        };
        let values = registers
            .iter(arch)
            .filter_map(|(register, value)| Some((register.dwarf?, *value.0.first()?)));
        let mut cursor = Self {
            arch,
            numbers,
            values: values.collect(),
            wanting: Vec::new(),
            is_innermost: true,
            interrupted: true,
            stack,
            stack_start: None,
        };
        cursor.stack_start = cursor.get(numbers.sp).ok();
        Some(cursor)
    }

    pub(super) fn get(&self, number: u16) -> Result<u64, Stop> {
        match self.values.iter().find(|(known, _)| *known == number) {
            Some(&(_, value)) => Ok(value),
            None if self.is_innermost || number == self.numbers.fp => Err(Stop::NotSampled(number)),
            None => {
                let cause = self.wanting.iter().find(|(unknown, _)| *unknown == number);
                Err(cause.map_or(Stop::Lost, |&(_, cause)| Stop::NotSampled(cause)))
            }
        }
    }

    pub(super) fn ip(&self) -> Result<RuntimeAddr, Stop> {
        self.get(self.numbers.ip).map(RuntimeAddr)
    }

    /// An address within the instruction that the frame is at.
    pub(super) fn inside(&self) -> Result<RuntimeAddr, Stop> {
        Ok(RuntimeAddr(
            self.ip()?.0.wrapping_sub((!self.interrupted).into()),
        ))
    }

    pub(super) fn read(&self, addr: u64) -> Result<u64, Stop> {
        let start = self.stack_start.ok_or(Stop::NotSampled(self.numbers.sp))?;
        let word = addr
            .checked_sub(start)
            .and_then(|at| self.stack.get(at as usize..)?.first_chunk());
        word.map(|&word| u64::from_le_bytes(word)).ok_or(Stop::Lost)
    }

    /// Moves to the caller's frame, of which only these registers are known.
    pub(super) fn enter_caller(
        &mut self,
        ip: u64,
        sp: u64,
        fp: Option<u64>,
        interrupted: bool,
    ) -> Result<(), Stop> {
        let ip = if self.arch == Arch::Arm64 {
            ip & ARM64_ADDRESS
        } else {
            ip
        };
        if (self.get(self.numbers.ip)?, self.get(self.numbers.sp)?) == (ip, sp) {
            return Err(Stop::Lost);
        }
        self.values.clear();
        self.wanting.clear();
        self.values
            .extend([(self.numbers.ip, ip), (self.numbers.sp, sp)]);
        self.values.extend(fp.map(|fp| (self.numbers.fp, fp)));
        (self.is_innermost, self.interrupted) = (false, interrupted);
        Ok(())
    }

    /// Moves to the caller of a Go function whose frame has `size` bytes.
    pub(super) fn leave_go_frame(&mut self, size: u64) -> Result<(), Stop> {
        let (sp, fp) = (self.get(self.numbers.sp)?, self.get(self.numbers.fp).ok());
        let end = sp.wrapping_add(size);
        let (slot, caller_sp) = match self.arch {
            Arch::Arm64 if size == 0 => {
                return self.enter_caller(self.get(self.numbers.return_address)?, sp, fp, false);
            }
            Arch::Arm64 => (sp, end),
            _ => (end, end.wrapping_add(8)),
        };
        // Once the function has its frame record, the caller's frame pointer is in there.
        let fp = match fp {
            Some(record) if record.wrapping_add(8) == slot => self.read(record).ok(),
            _ => fp,
        };
        self.enter_caller(self.read(slot)?, caller_sp, fp, false)
    }

    /// Adds what was worked out of the caller's other registers, once its frame is entered.
    pub(super) fn restore(&mut self, registers: &[(u16, Result<u64, Stop>)]) {
        for &(number, value) in registers {
            match value {
                Ok(value) => self.values.push((number, value)),
                Err(Stop::NotSampled(cause)) => self.wanting.push((number, cause)),
                Err(Stop::Lost) => {}
            }
        }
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

/// framehop's view of one binary, at the addresses that it was linked for. One serves all processes.
#[derive(Default)]
pub(super) struct Framehop {
    x86: UnwinderX86_64<Rc<[u8]>>,
    arm: UnwinderAarch64<Rc<[u8]>>,
}

impl Framehop {
    pub(super) fn new(module: Module<Rc<[u8]>>) -> Self {
        let mut both = Self::default();
        both.x86.add_module(module.clone());
        both.arm.add_module(module);
        both
    }
}

/// Takes framehop's steps, and keeps the rules that it has worked out.
#[derive(Default)]
pub(super) struct Walker {
    x86: CacheX86_64,
    arm: CacheAarch64,
    /// Knows no binary, and so goes by frame pointers.
    bare: Framehop,
}

impl Walker {
    /// Moves to the caller of the code at an address in a binary, or else by the frame pointer.
    pub(super) fn step(
        &mut self,
        cursor: &mut Cursor,
        code: Option<(&Framehop, Vaddr)>,
    ) -> Result<(), Stop> {
        let (framehop, inside) = code.map_or((&self.bare, cursor.inside()?.0), |(framehop, at)| {
            (framehop, at.0)
        });
        let address = match cursor.interrupted {
            true => FrameAddress::from_instruction_pointer(inside),
            false => FrameAddress::from_return_address(inside.wrapping_add(1)).ok_or(Stop::Lost)?,
        };
        let Numbers {
            sp,
            fp,
            return_address,
            ..
        } = cursor.numbers;
        let (sp, fp) = (cursor.get(sp)?, cursor.get(fp).ok());
        let mut read = |addr| cursor.read(addr).map_err(drop);
        let (ip, sp, new_fp) = if cursor.arch == Arch::Arm64 {
            let lr = if cursor.is_innermost {
                cursor.get(return_address)?
            } else {
                cursor.ip()?.0
            };
            let mut regs = UnwindRegsAarch64::new_with_ptr_auth_mask(
                PtrAuthMask(ARM64_ADDRESS),
                lr,
                sp,
                fp.unwrap_or(0),
            );
            let ip = framehop
                .arm
                .unwind_frame(address, &mut regs, &mut self.arm, &mut read);
            (ip, regs.sp(), regs.fp())
        } else {
            let mut regs = UnwindRegsX86_64::new(cursor.ip()?.0, sp, fp.unwrap_or(0));
            let ip = framehop
                .x86
                .unwind_frame(address, &mut regs, &mut self.x86, &mut read);
            (ip, regs.sp(), regs.bp())
        };
        let fp = (fp.is_some() || new_fp != 0).then_some(new_fp);
        cursor.enter_caller(ip.ok().flatten().ok_or(Stop::Lost)?, sp, fp, false)
    }
}
