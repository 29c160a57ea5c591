//! perf's names for the kernel's generic events.

use super::attr::{Attr, TYPE_HARDWARE, TYPE_RAW, TYPE_SOFTWARE};

/// The names of the [`TYPE_HARDWARE`] events, by config. The first of each is the usual one.
pub(crate) const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

/// The names of the [`TYPE_SOFTWARE`] events, likewise.
pub(crate) const SOFTWARE: [&[&str]; 10] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
];

impl Attr {
    /// A name for an event that has not been given one.
    pub(crate) fn event_name(&self) -> String {
        let Self { type_, config, .. } = *self;
        // On a hybrid CPU, the upper half of a hardware event's config says which PMU it is on.
        let names = match type_ {
            TYPE_HARDWARE => HARDWARE.get(config as u32 as usize),
            TYPE_SOFTWARE => SOFTWARE.get(config as usize),
            TYPE_RAW => return format!("r{config:x}"),
            _ => None,
        };
        names.map_or_else(|| format!("{type_}:{config:#x}"), |names| names[0].into())
    }
}
