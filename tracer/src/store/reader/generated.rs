//! Makes binaries of the generated functions that rows name.
//!
//! A JIT reuses its addresses, and a host its process IDs, so two rows can have different functions
//! at one offset of one path. Such functions go to different binaries, and each row keeps its name.
//!
//! The places in `jit_functions` are a branch's source and target, a range's start, or a sample's place and
//! then its frames. The path of such code is `[perf-PID.map on HOST]` or `[jit-PID.dump on HOST]`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::names::GeneratedFunction;
use crate::binary::{BinaryId, BinaryRef, Symbol};
use crate::model::FileOffset;
use crate::process::Symbolizer;

/// The binary of each of one path's functions, which must be in the order of their starts.
pub(super) fn adopt(
    path: &str,
    functions: &[&GeneratedFunction],
    symbolizer: &mut Symbolizer,
) -> Vec<BinaryId> {
    let layer_of = layers(functions);
    let mut symbols = vec![Vec::new(); layer_of.iter().max().map_or(0, |last| last + 1)];
    for (function, &layer) in functions.iter().zip(&layer_of) {
        symbols[layer].push(Arc::new(Symbol {
            name: function.name.clone(),
            linkage_name: function.name.clone(),
            range: FileOffset(function.start)..FileOffset(function.end()),
        }));
    }
    let adopt = |symbols| symbolizer.adopt(&BinaryRef::stored_generated(path, symbols));
    let binaries = Vec::from_iter(symbols.into_iter().map(adopt));
    layer_of.into_iter().map(|it| binaries[it]).collect()
}

/// Gives each function the lowest layer in which it overlaps no other.
fn layers(functions: &[&GeneratedFunction]) -> Vec<usize> {
    let (mut taken_until, mut free) = (BTreeSet::<(u64, usize)>::new(), BTreeSet::new());
    let place = |function: &&GeneratedFunction| {
        while taken_until.first().is_some_and(|it| it.0 <= function.start) {
            free.extend(taken_until.pop_first().map(|it| it.1));
        }
        let layer = free.pop_first().unwrap_or(taken_until.len());
        taken_until.insert((function.end(), layer));
        layer
    };
    functions.iter().map(place).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_that_overlap_are_kept_apart() {
        let bounds = [
            (0, 10),
            (0, 10),
            (5, 20),
            (10, 2),
            (12, 1),
            (12, 4),
            (30, 1),
        ];
        let functions = bounds.map(|(start, size)| GeneratedFunction {
            start,
            size,
            name: String::new(),
        });
        assert_eq!(layers(&functions.each_ref()), [0, 1, 2, 0, 0, 1, 0]);
    }
}
