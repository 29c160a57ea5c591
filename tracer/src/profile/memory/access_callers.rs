//! Finds the callers of each load and store of a look-ahead trace, so that an access inside a
//! library's lock or atomic can be charged to the code that asked for it.
//!
//! A trace lists its accesses and its branches apart. Both are in order, so each access lies in the
//! next fall-through range that holds its instruction further on than the access before.

use foldhash::HashMap;

use crate::model::{AccessKind, Branch, BranchKind, MemoryAccess, RuntimeAddr, Sample};
use crate::process::{BranchSources, Space, Symbolizer};
use crate::profile::Site;
use crate::profile::count::packed_site::RetainedBinaries;

/// How many callers of an access are kept. A lock's wrappers are rarely deeper.
const MAX_DEPTH: usize = 6;
/// Past this many distinct lists of callers, a new one counts as unknown.
const MAX_LISTS: usize = 50_000;

/// A list of callers in [`AccessCallers`], or `None` if no caller is known.
pub(crate) type CallersId = Option<u32>;

/// The distinct lists of callers that accesses had.
#[derive(Debug, Default)]
pub(super) struct AccessCallers {
    lists: Vec<Box<[Site]>>,
    numbers: HashMap<Box<[Site]>, u32>,
    sources: BranchSources,
    binaries: RetainedBinaries,
}

impl AccessCallers {
    /// Innermost first. Each site lies within a call instruction.
    pub(super) fn get(&self, id: CallersId) -> &[Site] {
        id.map_or(&[], |number| &self.lists[number as usize])
    }

    /// Each of a sample's accesses with its callers, oldest first.
    pub(super) fn follow<'a>(
        &mut self,
        sample: &Sample,
        accesses: &'a [MemoryAccess],
        symbolizer: &Symbolizer,
    ) -> Vec<(&'a MemoryAccess, CallersId)> {
        let space = symbolizer.space(sample);
        let mut stack = first_stack(sample, &space);
        let branches = Vec::from_iter(sample.branches.iter().rev());
        let mut ahead = &branches[..];
        let start = sample.ip.filter(|&ip| !space.in_kernel(ip));
        let mut before = None::<&MemoryAccess>;
        let (mut known, mut found) = (None, Vec::with_capacity(accesses.len()));
        for access in accesses.iter().rev() {
            let reached = match before.replace(access) {
                // One instruction can load and then store.
                Some(it) if it.kind == AccessKind::Load && access.kind == AccessKind::Store => {
                    it.ip
                }
                Some(it) => RuntimeAddr(it.ip.0.saturating_add(1)),
                None => start.unwrap_or(RuntimeAddr(0)),
            };
            let starts = [reached].into_iter().chain(ahead.iter().map(|it| it.to));
            let ends = ahead
                .iter()
                .map(|it| it.from)
                .chain([RuntimeAddr(u64::MAX)]);
            let range = starts
                .zip(ends)
                .position(|(start, end)| (start..=end).contains(&access.ip));
            let (passed, rest) = ahead.split_at(range.unwrap_or(0));
            ahead = rest;
            for branch in passed {
                if is_call(branch) {
                    let source = self.sources.at(&space, branch.from);
                    let length = source.and_then(|it| it.call_length()).unwrap_or(1);
                    stack.push(RuntimeAddr(branch.from.0.wrapping_add(length.into())));
                    known = None;
                } else if is_return(branch) {
                    stack.pop();
                    known = None;
                }
            }
            let number = || {
                let site = |after: &RuntimeAddr| {
                    let call = RuntimeAddr(after.0.saturating_sub(1));
                    space.locate(call).ok().map(Site::from)
                };
                let callers = stack.iter().rev().map_while(site).take(MAX_DEPTH);
                self.number(callers.collect(), symbolizer)
            };
            found.push((access, *known.get_or_insert_with(number)));
        }
        found
    }

    fn number(&mut self, callers: Box<[Site]>, symbolizer: &Symbolizer) -> CallersId {
        let known = self.numbers.get(&callers).copied();
        if known.is_some() || callers.is_empty() || self.lists.len() == MAX_LISTS {
            return known;
        }
        self.binaries.retain(&callers, symbolizer);
        self.lists.push(callers.clone());
        Some(
            *self
                .numbers
                .entry(callers)
                .or_insert(self.lists.len() as u32 - 1),
        )
    }
}

/// The return addresses at the start of a trace, outermost first. Its returns tell the innermost,
/// even without a call stack.
fn first_stack(sample: &Sample, space: &Space) -> Vec<RuntimeAddr> {
    let (mut callers, mut depth) = (Vec::new(), 0_usize);
    for branch in sample.branches.iter().rev() {
        match depth {
            _ if is_call(branch) => depth += 1,
            0 if is_return(branch) => callers.push(branch.to),
            _ if is_return(branch) => depth -= 1,
            _ => {}
        }
    }
    let recorded = sample.call_chain.iter().filter(|&&it| !space.in_kernel(it));
    callers.extend(recorded.skip(1 + callers.len()));
    callers.reverse();
    callers
}

fn is_call(branch: &Branch) -> bool {
    matches!(
        branch.flags.kind(),
        Some(BranchKind::Call | BranchKind::IndCall)
    )
}

fn is_return(branch: &Branch) -> bool {
    branch.flags.kind() == Some(BranchKind::Ret)
}
