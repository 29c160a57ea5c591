//! Lays out a process's generated code as its jitdump says that it was at the time of each sample.

use std::ops::Range;
use std::rc::Rc;

use super::address_map::AddressMap;
use super::space::{Layout, Mapped};
use crate::binary::BinaryKind;
use crate::model::{RuntimeAddr, Timestamp};

/// A process's jitdump, and how much of it the process's layout shows.
#[derive(Debug)]
pub(super) struct JitCode {
    /// The mapping by which the process announced the dump.
    pub dump: Mapped,
    applied: usize,
}

impl JitCode {
    pub(super) fn new(dump: Mapped) -> Self {
        Self { dump, applied: 0 }
    }

    /// Applies the loads and moves up to `now`.
    pub(super) fn advance(&mut self, now: Timestamp, layout: &mut Rc<Layout>) {
        let Some(dump) = self.dump.binary().jit_dump() else {
            return;
        };
        for placed in dump.placements()[self.applied..]
            .iter()
            .take_while(|it| it.time <= now)
        {
            self.applied += 1;
            // V8 also lists the built-in functions that are in its own binary.
            let old = layout.code.get(placed.addresses.start);
            let is_in_file = old.is_some_and(|(_, old)| old.binary().kind() == BinaryKind::File);
            if !is_in_file && !placed.addresses.is_empty() {
                let mapped = self.dump.showing(placed.offset, placed.addresses.start);
                Rc::make_mut(layout)
                    .code
                    .insert(placed.addresses.clone(), mapped);
            }
        }
    }
}

/// Maps anonymous memory, but not over the functions of a jitdump. A runtime changes the protection
/// of its code again and again, and the kernel reports each change as a new mapping.
pub(super) fn map_around_functions(
    code: &mut AddressMap<Mapped>,
    range: Range<RuntimeAddr>,
    anonymous: &Mapped,
) {
    let (mut gaps, mut start) = (Vec::new(), range.start);
    for (function, old) in code.overlapping(&range) {
        if old.binary().kind() == BinaryKind::JitDump {
            gaps.push(start..function.start);
            start = function.end;
        }
    }
    gaps.push(start..range.end);
    for gap in gaps.into_iter().filter(|gap| !gap.is_empty()) {
        let is_mapped = |(known, old): (&Range<_>, _)| known.end >= gap.end && old == anonymous;
        if !code.get(gap.start).is_some_and(is_mapped) {
            code.insert(gap, anonymous.clone());
        }
    }
}
