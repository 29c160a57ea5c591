//! Works out the user part of a call stack, from a copy of the stack or from LBR call-stack mode.
//!
//! Each frame is left by the best rule that its binary has: Go's function table, `.eh_frame`,
//! `.debug_frame` or a jitdump's rules, and otherwise the frame pointer. A stack that does not reach
//! its thread's entry ends in [`CUT`].

mod cursor;
mod go;
mod jvm;
mod row;
mod rules;
mod steps;
mod tables;

use foldhash::HashSet;

use crate::binary::Notices;
use crate::model::{CUT, Mode, RuntimeAddr, Sample, StackCopy, Task};
use crate::process::{BranchSources, Place, Space, Symbolizer};
use cursor::{Cursor, Stop};
use rules::{Rule, Rules};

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

/// Marks a stack that was recorded by frame pointers as cut, if it shows that they failed: it has
/// no caller, or ends in something that is no code.
fn mark_if_broken(sample: &mut Sample, space: &Space) {
    let chain = &mut sample.call_chain;
    let in_kernel = chain.iter().take_while(|&&it| space.in_kernel(it)).count();
    // A walk that reaches the first frame can find a return address of zero there.
    let user = &chain[in_kernel..];
    let is_broken = match *user.strip_suffix(&[RuntimeAddr(0)]).unwrap_or(user) {
        [] | [.., CUT] => false,
        [only] => {
            !(space.mapping(only)).is_ok_and(|it| it.binary().is_at_entry(it.place(only).offset))
        }
        [first, .., last] => space.mapping(first).is_ok() && space.mapping(last).is_err(),
    };
    chain.extend(is_broken.then_some(CUT));
}

/// Whether the code at a place says how to find its caller.
pub(crate) fn has_rule(symbolizer: &Symbolizer, place: Place) -> bool {
    let mut rules = Rules::default();
    let rule = rules.at(symbolizer.binary(place.binary), place, false);
    !matches!(rule, Rule::FramePointer | Rule::Unknown | Rule::Planted)
}

/// Unwinds copies of stacks.
#[derive(Default)]
pub(crate) struct Unwinder {
    rules: Rules,
    jvms: jvm::Jvms,
    told: HashSet<String>,
}

impl Unwinder {
    /// Gives a sample the user part of its call chain, if it came with a copy of its stack.
    pub(crate) fn unwind(&mut self, sample: &mut Sample, space: &Space, notices: &Notices) {
        let Some(copy) = sample.stack_copy.take().or_else(|| recorded_copy(sample)) else {
            return mark_if_broken(sample, space);
        };
        let mut frames = Vec::new();
        match Cursor::new(sample.event.arch, &copy) {
            Some(mut cursor) => match self.walk(&mut cursor, sample.task, space, &mut frames) {
                Err(Stop::Entry) => {}
                stop => {
                    frames.push(CUT);
                    if let Err(Stop::NotSampled(number)) = stop {
                        let name = cursor.name_of(number);
                        let why = format!(
                            "unwinding needs register {name}, which was not sampled; add it to --user-regs"
                        );
                        self.tell_once(&why, notices);
                    }
                }
            },
            None => {
                let own_ip = sample.ip.filter(|_| sample.mode == Some(Mode::User));
                frames.extend(own_ip.into_iter().chain([CUT]));
                self.tell_once("only the stacks of x86 and arm64 are unwound", notices);
            }
        }
        // The recorder may have got further, with files that are not here.
        let in_kernel = sample
            .call_chain
            .iter()
            .take_while(|&&it| space.in_kernel(it))
            .count();
        let recorded = &sample.call_chain[in_kernel..];
        if let [found @ .., CUT] = &frames[..]
            && recorded.len() > found.len()
            && recorded.starts_with(found)
        {
            return mark_if_broken(sample, space);
        }
        keep_kernel_part(sample, space);
        sample.call_chain.append(&mut frames);
    }

    fn walk(
        &mut self,
        cursor: &mut Cursor,
        task: Option<Task>,
        space: &Space,
        frames: &mut Vec<RuntimeAddr>,
    ) -> Result<(), Stop> {
        let (mut saved, mut came_by_row) = (go::Saved::new(cursor), false);
        frames.push(cursor.ip()?);
        let mut mapped = space.mapping(cursor.inside()?).map_err(|_| Stop::Lost)?;
        while frames.len() < MAX_FRAMES {
            let place = mapped.place(cursor.inside()?);
            let rule = self.rules.at(mapped.binary(), place, cursor.is_interrupted);
            match rule {
                Rule::Row(row) => row.step(cursor),
                Rule::Go(frame) => frame.step(cursor, &mut saved),
                Rule::SignalReturn => steps::out_of_signal(cursor),
                Rule::Entry => Err(Stop::Entry),
                Rule::Planted if came_by_row => Err(Stop::Entry),
                Rule::Planted | Rule::Unknown => Err(Stop::Lost),
                Rule::NoFrame(pushed) => steps::without_frame(cursor, *pushed),
                Rule::FramePointer
                    if mapped.binary().is_generated()
                        && task.is_some_and(|it| {
                            self.jvms.would_skip(place.binary, it.pid, cursor, space)
                        }) =>
                {
                    Err(Stop::Lost)
                }
                Rule::FramePointer => steps::by_frame_pointer(cursor, false),
            }?;
            came_by_row = matches!(rule, Rule::Row(_));
            // An address outside all code cannot be a return address. It comes from a wrong guess.
            let caller = space.mapping(cursor.inside()?).ok();
            mapped = caller
                .filter(|it| !it.binary().is_kernel())
                .ok_or(Stop::Lost)?;
            frames.push(cursor.ip()?);
        }
        Ok(())
    }

    fn tell_once(&mut self, why: &str, notices: &Notices) {
        if self.told.insert(why.into()) {
            notices.tell(format!("some call stacks are cut short: {why}"));
        }
    }
}

/// The copy that the kernel made, which starts at the stack pointer.
fn recorded_copy(sample: &Sample) -> Option<Box<StackCopy>> {
    let registers = sample
        .user_regs
        .as_ref()
        .filter(|_| !sample.user_stack.is_empty())?;
    let mut copy = Box::new(StackCopy {
        registers: registers.clone(),
        ..StackCopy::default()
    });
    let sp = Cursor::new(sample.event.arch, &copy).and_then(|it| it.sp().ok());
    copy.pieces
        .extend(sp.map(|sp| (sp, sample.user_stack.clone())));
    Some(copy)
}
