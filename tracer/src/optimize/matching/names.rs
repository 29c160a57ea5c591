//! Pairs the functions of two builds whose linkage names hold hashes that differ.
//!
//! rustc hashes the version of each crate. With pseudo-probes, clang hashes the path of the source
//! file into the name of a static function.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Outline;
use crate::binary::demangled;

/// What comes before the hash in a name from clang.
const UNIQUE: &str = ".__uniq.";

/// The new name of each function that has one. No two functions get the same.
pub(super) fn pair(old: &Outline, new: &Outline) -> HashMap<String, String> {
    let (mut lost, mut gained) = (only_in(old, new), only_in(new, old));
    let mut pairs = HashMap::default();
    // Those that agree in more of their marks are paired first.
    for marks in (0..=2).rev() {
        let mut waiting = HashMap::<_, Vec<_>>::default();
        for &name in gained.iter().rev() {
            let key = (without_hash(name), &new.0[name].marks[..marks]);
            waiting.entry(key).or_default().push(name);
        }
        lost.retain(|&name| {
            let key = (without_hash(name), &old.0[name].marks[..marks]);
            let Some(successor) = waiting.get_mut(&key).and_then(Vec::pop) else {
                return true;
            };
            gained.remove(successor);
            pairs.insert(name.into(), successor.into());
            false
        });
    }
    pairs
}

fn only_in<'a>(build: &'a Outline, other: &Outline) -> BTreeSet<&'a str> {
    let names = build.0.keys().map(String::as_str);
    let has_hash = |name: &str| {
        name.starts_with("_R")
            || name.starts_with("_ZN") && name.contains("17h")
            || name.contains(UNIQUE)
    };
    names
        .filter(|name| has_hash(name) && !other.has(name))
        .collect()
}

fn without_hash(name: &str) -> String {
    match name.split_once(UNIQUE) {
        Some((start, hash)) => [start, hash.trim_start_matches(char::is_numeric)].concat(),
        None => demangled(name),
    }
}

/// What lasts of a unit's name: the `app` of `src/main.rs/@/app.8ed935c1-cgu.0` or of `1.4/app.c`.
pub(super) fn stem_of(unit: &str) -> &str {
    let file = unit.rsplit('/').next().unwrap_or_default();
    file.split('.').next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::{Function, Matching};
    use super::*;

    #[test]
    fn instances_of_a_generic_function_are_paired_by_their_types() {
        let name = |hash: u64| format!("_ZN3app4push17h{hash:016x}E");
        let outline = |functions: [(u64, &str); 2]| {
            let function = |(hash, source_name): (u64, &str)| {
                let marks = [source_name.into(), "app".into()];
                (
                    name(hash),
                    Function {
                        marks,
                        ..Function::default()
                    },
                )
            };
            Outline(functions.map(function).into_iter().collect())
        };
        let old = outline([(1, "push<u8>"), (2, "push<u64>")]);
        let matching = Matching::new(&old, &outline([(3, "push<u64>"), (4, "push<u8>")]));
        let profile = |a, b| format!("{}:9:1\n 1: 7 {}:7 main:1\n", name(a), name(b));
        assert_eq!(matching.rename_in(&profile(1, 2)), profile(4, 3));
    }
}
