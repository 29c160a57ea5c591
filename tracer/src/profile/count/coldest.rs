//! Forgets the least counted entries of a table, so that an endless capture needs bounded memory.

use foldhash::HashMap;

/// If the table has more than `limit` entries, keeps only the `limit / 2` with the highest counts
/// and returns true.
pub(crate) fn forget_coldest<K, V>(
    table: &mut HashMap<K, V>,
    limit: usize,
    count: impl Fn(&V) -> u64,
) -> bool {
    let is_over = table.len() > limit;
    if is_over {
        let mut keep = among_highest(table.values().map(&count).collect(), limit / 2);
        table.retain(|_, value| keep(count(value)));
    }
    is_over
}

/// Returns a predicate to be called once with each of `counts`. It is true for the `how_many`
/// highest, and breaks ties by the order of the calls. `how_many` must be below `counts.len()`.
pub(crate) fn among_highest(mut counts: Vec<u64>, how_many: usize) -> impl FnMut(u64) -> bool {
    let (higher, &mut threshold, _) = counts.select_nth_unstable_by(how_many, |a, b| b.cmp(a));
    let mut ties_to_keep = higher.iter().filter(|&&count| count == threshold).count();
    move |count| {
        let keeps_tie = count == threshold && ties_to_keep > 0;
        ties_to_keep -= usize::from(keeps_tie);
        keeps_tie || count > threshold
    }
}
