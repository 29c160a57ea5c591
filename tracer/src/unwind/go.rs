//! Go's frames, and its switches between a goroutine's stack and the thread's own.

use super::cursor::{Cursor, Stop};
use super::steps::{ARM64_LINK, by_frame_pointer};
use crate::model::Arch;

/// What a function of Go's runtime does to the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Ordinary,
    /// It is the first function of a goroutine or of a thread.
    Entry,
    /// It leaves a goroutine for good, and starts afresh on the thread's own stack.
    Parking,
    /// It goes on to the thread's own stack, to run C code or a part of the runtime.
    ToSystem,
    /// It is called by C code. On arm64 it keeps its return address at the top of its frame.
    FromC,
    /// It is called on the thread's own stack, and goes on to a goroutine's stack.
    ToGoroutine,
    /// It leaves a goroutine's stack in order to grow it, or to preempt the goroutine.
    Growing,
    /// It runs on the thread's own stack for a moment, and saves no stack pointer for that.
    Clock,
    /// A signal handler made it look as if the code had called it.
    Injected,
}

pub(super) struct Frame {
    size: u64,
    role: Role,
}

/// For each of the two stacks, where the callers go on if a walk comes to it.
pub(super) struct Saved {
    goroutine: Option<u64>,
    system: Option<u64>,
}

impl Saved {
    pub(super) fn new(cursor: &Cursor) -> Self {
        let known = |sp| Some(sp).filter(|&it| it != 0);
        Self {
            goroutine: known(cursor.copy.go.sp),
            system: known(cursor.copy.go.system_sp),
        }
    }
}

impl Frame {
    pub(super) fn new(function: &[u8], size: u32) -> Self {
        let role = match function.strip_prefix(b"runtime.").unwrap_or_default() {
            b"goexit" | b"mstart" | b"rt0_go" => Role::Entry,
            b"mcall" => Role::Parking,
            b"systemstack" | b"asmcgocall" => Role::ToSystem,
            b"cgocallback" => Role::ToGoroutine,
            b"morestack" => Role::Growing,
            b"nanotime1" | b"walltime" | b"vgetrandom1" | b"cgoSigaction" => Role::Clock,
            b"asyncPreempt" | b"sigpanic0" => Role::Injected,
            _ if function == b"crosscall2" => Role::FromC,
            _ if function == b"time.now" => Role::Clock,
            _ => Role::Ordinary,
        };
        Self {
            size: size.into(),
            role,
        }
    }

    /// Moves the cursor to the caller's frame.
    pub(super) fn step(&self, cursor: &mut Cursor, saved: &mut Saved) -> Result<(), Stop> {
        let (go, numbers) = (cursor.copy.go, cursor.numbers);
        if cursor.arch == Arch::Arm64 && cursor.sp() == Err(Stop::Lost) {
            cursor.set(numbers.sp, Ok(cursor.fp()?.wrapping_add(8)));
        }
        let sp = cursor.sp()?;
        let is_on_goroutine = (go.low..go.high).contains(&sp);
        let own_sp = match self.role {
            Role::Entry => return Err(Stop::Entry),
            Role::Parking if !is_on_goroutine => return Err(Stop::Entry),
            // Without the runtime's own record of the stacks, as in a recording of perf's.
            Role::ToSystem | Role::Growing if go.system_sp == 0 => {
                return by_frame_pointer(cursor, true);
            }
            Role::Growing if go.high == 0 => return Err(Stop::Entry),
            Role::ToSystem if go.high == 0 => return by_frame_pointer(cursor, true),
            Role::Clock if self.size != 0 && !cursor.is_interrupted => {
                return by_frame_pointer(cursor, true);
            }
            Role::Growing if !is_on_goroutine => {
                let sp = saved.goroutine.take().ok_or(Stop::Lost)?;
                cursor.enter_caller(go.ip, Ok(sp), 0)?;
                // Other architectures have no register of this number.
                cursor.set(ARM64_LINK, Ok(go.link));
                return Ok(());
            }
            Role::ToSystem if !is_on_goroutine => saved.goroutine.take().ok_or(Stop::Lost)?,
            Role::ToGoroutine if is_on_goroutine => {
                saved.goroutine = Some(self.caller_sp(sp, cursor.arch));
                saved.system.take().ok_or(Stop::Lost)?
            }
            _ => sp,
        };
        self.leave(own_sp, cursor)?;
        if self.role == Role::Injected {
            cursor.is_interrupted = true;
            if cursor.arch == Arch::Arm64 {
                let sp = cursor.sp()?;
                cursor.set(ARM64_LINK, cursor.read(sp));
                cursor.set(numbers.sp, Ok(sp.wrapping_add(16)));
            }
        }
        Ok(())
    }

    fn caller_sp(&self, sp: u64, arch: Arch) -> u64 {
        let return_address = match arch {
            Arch::Arm64 => 0,
            Arch::X86 => 4,
            _ => 8,
        };
        sp.wrapping_add(self.size + return_address)
    }

    fn leave(&self, sp: u64, cursor: &mut Cursor) -> Result<(), Stop> {
        let slot = match cursor.arch {
            Arch::Arm64 if self.role == Role::FromC => sp.wrapping_add(self.size).wrapping_sub(8),
            Arch::Arm64 => sp,
            _ => sp.wrapping_add(self.size),
        };
        let ip = match (cursor.arch, self.size) {
            (Arch::Arm64, 0) => cursor.get(ARM64_LINK)?,
            _ => cursor.read(slot)?,
        };
        // Once a function has called another, the caller's frame pointer is below the return address.
        let record = slot.wrapping_sub(8);
        let fp = match self.size != 0 && (!cursor.is_interrupted || cursor.fp() == Ok(record)) {
            true => cursor.read(record),
            false => cursor.fp(),
        };
        cursor.enter_caller(ip, Ok(self.caller_sp(sp, cursor.arch)), 0)?;
        cursor.set(cursor.numbers.fp, fp);
        Ok(())
    }
}
