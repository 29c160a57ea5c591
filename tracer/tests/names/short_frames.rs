//! The call stacks of `short_frames.c`.

use std::collections::BTreeSet;

pub const STACKS: [&str; 4] = [
    "leaf middle outer main",
    "middle outer main",
    "outer main",
    "roomy middle outer main",
];

/// The stacks below `main`, as far as that function.
pub fn below<'a>(
    main: &str,
    stacks: impl Iterator<Item = Vec<&'a str>>,
    tops: &[&str],
) -> BTreeSet<String> {
    let wanted = stacks.filter(|it| it.first().is_some_and(|top| tops.contains(top)));
    wanted
        .map(|it| {
            it.split_inclusive(|name| *name == main)
                .next()
                .unwrap()
                .join(" ")
        })
        .collect()
}
