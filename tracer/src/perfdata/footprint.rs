//! Measures items, so that a queue of them can be bounded in bytes.

use crate::model::{Event, Item};

/// The memory that an item holds, counting the parts that a record can make large.
pub fn footprint(item: &Item) -> usize {
    fn heap<T>(list: &Vec<T>) -> usize {
        list.capacity() * size_of::<T>()
    }
    let accesses = item.trace.as_ref().and_then(|it| it.accesses.as_ref());
    size_of::<Item>()
        + accesses.map_or(0, heap)
        + match &item.event {
            Event::Sample(sample) => {
                let sets = sample.regs.iter().chain(&sample.user_regs);
                let banks = sets.map(|set| heap(&set.vectors.values) + heap(&set.opmasks.values));
                heap(&sample.branches)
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
