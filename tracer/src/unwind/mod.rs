//! Works out the user part of a call stack, from a copy of the stack or from LBR call-stack mode.

mod cfi;
mod cursor;
mod frame_pointers;

use std::rc::{Rc, Weak};

use foldhash::{HashMap, HashSet};

use crate::binary::{Binary, BinaryId, Notices};
use crate::model::{Mode, Registers, RuntimeAddr, Sample};
use crate::process::{BranchSources, Space};
use cfi::Tables;
use cursor::{Cursor, Stop, Walker};

/// The most user frames that one stack is given.
const MAX_FRAMES: usize = 1024;

/// Replaces the user part of the call chain by the calls that the hardware kept.
pub(crate) fn from_call_records(sample: &mut Sample, space: &Space, sources: &mut BranchSources) {
    let in_kernel = sample
        .call_chain
        .iter()
        .take_while(|&&addr| space.in_kernel(addr))
        .count();
    let own_ip = sample.ip.filter(|_| sample.mode == Some(Mode::User));
    let user_ip = sample.call_chain.get(in_kernel).copied().or(own_ip);
    // With no instruction pointer, the innermost call's target at least says which function.
    let user_ip = user_ip.or(sample.branches.first().map(|call| call.to));
    keep_kernel_part(sample, space);
    sample.call_chain.extend(user_ip);
    for call in &sample.branches {
        // Where the call cannot be read, its own address stands for the one that it returns to.
        let length = sources
            .at(space, call.from)
            .and_then(|source| source.call_length());
        sample.call_chain.push(RuntimeAddr(
            call.from.0.wrapping_add(length.unwrap_or(0).into()),
        ));
    }
}

fn keep_kernel_part(sample: &mut Sample, space: &Space) {
    sample.call_chain.retain(|&addr| space.in_kernel(addr));
    if sample.call_chain.is_empty() && sample.mode == Some(Mode::Kernel) {
        sample.call_chain.extend(sample.ip);
    }
}

/// Unwinds copied stacks by the binaries' call frame information.
#[derive(Default)]
pub(crate) struct Unwinder {
    tables: HashMap<BinaryId, (Weak<Binary>, Option<Tables>)>,
    walker: Walker,
    told: HashSet<String>,
    health: frame_pointers::Health,
}

impl Unwinder {
    /// Replaces the user part of the call chain. The chain ends where a frame cannot be worked out.
    pub(crate) fn unwind(&mut self, sample: &mut Sample, space: &Space, notices: &Notices) {
        let Some(registers) = &sample.user_regs else {
            return;
        };
        let arch = sample.event.arch;
        let is_64_bit = registers.abi & Registers::ABI_64 != 0;
        let Some(mut cursor) =
            Cursor::new(arch, registers, &sample.user_stack).filter(|_| is_64_bit)
        else {
            return self.tell_once(
                "only 64-bit x86 and arm64 stacks are unwound".into(),
                notices,
            );
        };
        let mut frames = Vec::new();
        if let Err(Stop::NotSampled(number)) = self.walk(&mut cursor, space, &mut frames) {
            let name = cursor.name_of(number);
            let message = format!(
                "some call stacks are cut short: unwinding needs register {name}, which was not sampled; add it to --user-regs"
            );
            self.tell_once(message, notices);
        }
        if !frames.is_empty() {
            keep_kernel_part(sample, space);
            sample.call_chain.append(&mut frames);
        }
    }

    fn walk(
        &mut self,
        cursor: &mut Cursor,
        space: &Space,
        frames: &mut Vec<RuntimeAddr>,
    ) -> Result<(), Stop> {
        frames.push(cursor.ip()?);
        while frames.len() < MAX_FRAMES {
            self.step(cursor, space)?;
            frames.push(cursor.ip()?);
        }
        Ok(())
    }

    /// Moves from a frame to its caller's.
    fn step(&mut self, cursor: &mut Cursor, space: &Space) -> Result<(), Stop> {
        let inside = cursor.inside()?;
        let mapped = space.mapping(inside).map_err(|_| Stop::Lost)?;
        let binary = mapped.binary();
        if binary.is_generated() {
            cursor.get(cursor.numbers.fp)?;
            self.walker.step(cursor, None)?;
        } else {
            let vaddr = binary.vaddr(mapped.place(inside).offset);
            let vaddr = vaddr.map_err(|_| Stop::Lost)?;
            match binary.go_frame_size(vaddr) {
                Some(size) => cursor.leave_go_frame(size.into())?,
                None => {
                    let tables = tables_of(&mut self.tables, binary).ok_or(Stop::Lost)?;
                    tables.step(vaddr, cursor, &mut self.walker)?;
                }
            }
        }
        // An address outside all code cannot be a return address. It comes from a wrong guess at
        // the frame.
        match space.mapping(cursor.inside()?) {
            Ok(mapped) if !mapped.binary().is_kernel() => Ok(()),
            _ => Err(Stop::Lost),
        }
    }

    fn tell_once(&mut self, message: String, notices: &Notices) {
        if self.told.insert(message.clone()) {
            notices.tell(message);
        }
    }
}

fn tables_of<'a>(
    all: &'a mut HashMap<BinaryId, (Weak<Binary>, Option<Tables>)>,
    binary: &Rc<Binary>,
) -> Option<&'a mut Tables> {
    if !all.contains_key(&binary.id()) {
        all.retain(|_, (binary, _)| binary.strong_count() > 0);
    }
    let entry = all
        .entry(binary.id())
        .or_insert_with(|| (Rc::downgrade(binary), Tables::load(binary)));
    entry.1.as_mut()
}
