//! Completes the stacks that the kernel walks by frame pointers, and notices when they are broken.
//!
//! The walk starts at the newest frame record. A function that has not made its own yet, has taken
//! it down, or never makes one leaves the frame pointer at its caller's, so that caller is skipped.

use super::Unwinder;
use super::cursor::{Cursor, Stop};
use crate::binary::Notices;
use crate::model::{Registers, RuntimeAddr, Sample, StackTop};
use crate::process::Space;

/// The most callers that are added to one stack.
const MAX_ADDED: usize = 64;
/// How many stacks are checked for signs of code without frame pointers.
const MAX_CHECKED: u32 = 20_000;
/// The user is told once this many stacks, and a fifth of all, are broken. The dynamic loader gives
/// any program a few at its start.
const MIN_BROKEN: u32 = 40;

/// How the walked stacks have looked so far.
#[derive(Default)]
pub(super) struct Health {
    checked: u32,
    broken: u32,
}

impl Unwinder {
    /// Adds the callers that the walk of frame pointers skipped, as far as `top` shows them.
    pub(crate) fn complete(
        &mut self,
        sample: &mut Sample,
        top: Option<&StackTop>,
        space: &Space,
        notices: &Notices,
    ) {
        if top.is_none() && self.health.checked >= MAX_CHECKED {
            return;
        }
        let chain = &mut sample.call_chain;
        let first = chain.iter().take_while(|&&it| space.in_kernel(it)).count();
        let Some((&ip, walked)) = chain[first..].split_first() else {
            return;
        };
        self.health.check(ip, walked, space, notices);
        let top = top.filter(|it| it.registers.abi & Registers::ABI_64 != 0);
        let cursor = top.and_then(|it| Cursor::new(sample.event.arch, &it.registers, &it.bytes));
        if let Some(mut cursor) = cursor.filter(|it| it.ip().is_ok_and(|own| own == ip)) {
            let mut skipped = Vec::new();
            let _ = self.find_skipped(&mut cursor, walked.first(), space, &mut skipped);
            chain.splice(first + 1..first + 1, skipped);
        }
    }

    /// Unwinds until it reaches the frame whose record the walk started from. `first_walked` is the
    /// return address that the walk found there.
    fn find_skipped(
        &mut self,
        cursor: &mut Cursor,
        first_walked: Option<&RuntimeAddr>,
        space: &Space,
        skipped: &mut Vec<RuntimeAddr>,
    ) -> Result<(), Stop> {
        let numbers = cursor.numbers;
        let return_slot = cursor.get(numbers.fp)?.wrapping_add(8);
        while skipped.len() < MAX_ADDED && self.has_rule(cursor, space) {
            let frame_start = cursor.get(numbers.sp)?;
            self.step(cursor, space)?;
            let has_record = (frame_start..cursor.get(numbers.sp)?).contains(&return_slot);
            if has_record && first_walked == Some(&cursor.ip()?) {
                break;
            }
            skipped.push(cursor.ip()?);
        }
        Ok(())
    }

    /// Whether the frame's caller can be found without a guess.
    fn has_rule(&mut self, cursor: &Cursor, space: &Space) -> bool {
        let mut look = || {
            let inside = cursor.inside().ok()?;
            let mapped = space.mapping(inside).ok()?;
            let (binary, offset) = (mapped.binary(), mapped.place(inside).offset);
            let vaddr = binary
                .vaddr(offset)
                .ok()
                .filter(|_| !binary.is_generated())?;
            // Not every linker describes its PLT stubs, but a stub never has a frame.
            Some(
                binary.go_frame_size(vaddr).is_some()
                    || super::tables_of(&mut self.tables, binary)?.covers(vaddr, cursor.numbers)
                    || binary.is_in_plt(vaddr),
            )
        };
        look().unwrap_or(false)
    }
}

impl Health {
    /// A walk is broken if it found no caller, or took something that is no code for one.
    fn check(&mut self, ip: RuntimeAddr, walked: &[RuntimeAddr], space: &Space, notices: &Notices) {
        if self.checked >= MAX_CHECKED || space.mapping(ip).is_err() {
            return;
        }
        self.checked += 1;
        self.broken +=
            u32::from(walked.is_empty() || walked.iter().any(|&it| space.mapping(it).is_err()));
        if self.broken >= MIN_BROKEN && self.broken * 5 >= self.checked {
            self.checked = MAX_CHECKED;
            notices.tell(
                "many call stacks end early or in [unknown], as they do in code without frame \
                 pointers; record with --call-graph dwarf, or build with -fno-omit-frame-pointer"
                    .into(),
            );
        }
    }
}
