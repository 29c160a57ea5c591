//! Measures events, so that a queue of them can be bounded in bytes.

use crate::model::Event;

/// The memory that an event holds, counting the parts that a record can make large.
pub(super) fn footprint(event: &Event) -> usize {
    fn heap<T>(list: &Vec<T>) -> usize {
        list.capacity() * size_of::<T>()
    }
    size_of::<Event>()
        + match event {
            Event::Sample(sample) => {
                let sets = sample.regs.iter().chain(&sample.user_regs);
                let banks = sets.map(|set| heap(&set.vectors.values) + heap(&set.opmasks.values));
                let accesses = sample.trace.as_ref().and_then(|it| it.accesses.as_ref());
                heap(&sample.branches)
                    + accesses.map_or(0, heap)
                    + heap(&sample.branch_counters)
                    + heap(&sample.call_chain)
                    + heap(&sample.user_stack)
                    + banks.sum::<usize>()
            }
            Event::Mapping(mapping) => mapping.path.capacity(),
            Event::Name(name) => name.name.capacity(),
            _ => 0,
        }
}
