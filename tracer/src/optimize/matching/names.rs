//! Pairs the Rust functions of two builds, whose linkage names hold hashes that differ.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Outline;
use crate::binary::demangled;

/// The new name of each function that has one. No two functions get the same.
pub(super) fn pair(old: &Outline, new: &Outline) -> HashMap<String, String> {
    let (mut lost, mut gained) = (only_in(old, new), only_in(new, old));
    let mut pairs = HashMap::default();
    // Those that agree in more of their marks are paired first.
    for marks in (0..=2).rev() {
        let mut waiting = HashMap::<_, Vec<_>>::default();
        for &name in gained.iter().rev() {
            let key = (demangled(name), &new.0[name].marks[..marks]);
            waiting.entry(key).or_default().push(name);
        }
        lost.retain(|&name| {
            let key = (demangled(name), &old.0[name].marks[..marks]);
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
    let is_rust =
        |name: &str| name.starts_with("_R") || name.starts_with("_ZN") && name.contains("17h");
    names
        .filter(|name| is_rust(name) && !other.has(name))
        .collect()
}

/// The crate in the name of a unit from rustc, such as `src/main.rs/@/app.8ed935c1-cgu.0`.
pub(super) fn crate_of(unit: &str) -> &str {
    let own = unit.rsplit_once("/@/").and_then(|it| it.1.split_once('.'));
    own.map_or("", |it| it.0)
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
