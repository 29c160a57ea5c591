//! What the user asks of each sample.

use std::str::FromStr;

use anyhow::{Context, bail, ensure};
use tracer_common::record::{DEFAULT_USER_STACK, MAX_USER_STACK};

use super::{BranchTypes, EventSpec, RegisterList};
use crate::Error;
use crate::model::{Selection, Source};

/// The size of a stack copy is rounded up to a multiple of this.
const STACK_SIZE_STEP: usize = 256;

/// When to sample, and what to take. `None` leaves a choice to the plan.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The event that triggers samples.
    pub event: Option<EventSpec>,
    /// How often to sample.
    pub rate: Option<Rate>,
    /// The branches to take, if any.
    pub branches: Option<BranchRequest>,
    /// The registers to take at the interrupt.
    pub regs: Option<RegisterList>,
    /// The user-mode registers to take.
    pub user_regs: Option<RegisterList>,
    /// How to take call stacks, if at all.
    pub call_graph: Option<CallGraph>,
}

/// What is asked of the branches.
#[derive(Clone, Debug, Default)]
pub struct BranchRequest {
    /// The source that the branches must come from.
    pub source: Option<Source>,
    /// How many branches each sample has.
    pub depth: Option<u32>,
    /// What `-j` named.
    pub types: BranchTypes,
    /// Every filter, those of `types` included.
    pub selection: Selection,
    /// The events to count between branches.
    pub counters: Vec<EventSpec>,
    /// Look-ahead must not preempt a thread for its vector registers.
    pub no_retrace: bool,
}

/// How often to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// This many times a second.
    Frequency(u64),
    /// Once in this many occurrences of the event.
    Period(u64),
}

/// A way to get call stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// Copy only the ends of the stack, and follow frame pointers between them.
    FramePointers,
    /// Copy the part of the stack that is in use, up to this many bytes, and unwind it.
    Dwarf(u32),
    /// Put the branch hardware in call-stack mode.
    Lbr,
}

impl FromStr for CallGraph {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text).map_err(Error::wrapping(Error::Setting))
    }
}

impl CallGraph {
    /// Whole stacks, however the program was compiled. This is what `-g` takes.
    pub const WHOLE: Self = Self::Dwarf(DEFAULT_USER_STACK);

    fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.to_ascii_lowercase();
        Ok(
            match text.split(',').map(str::trim).collect::<Vec<_>>()[..] {
                ["fp"] => Self::FramePointers,
                ["lbr"] => Self::Lbr,
                ["dwarf"] => Self::WHOLE,
                ["dwarf", size] => {
                    let size = parse_size::Config::new().with_binary().parse_size(size);
                    let size = size.context("write the stack size like 8192 or 8K")? as usize;
                    let allowed = 1..=MAX_USER_STACK;
                    ensure!(
                        allowed.contains(&size),
                        "the stack size must be 1 to {MAX_USER_STACK} bytes"
                    );
                    Self::Dwarf(size.next_multiple_of(STACK_SIZE_STEP) as u32)
                }
                _ => bail!("the modes are fp, dwarf, dwarf,BYTES and lbr"),
            },
        )
    }
}
