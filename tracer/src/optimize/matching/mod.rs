//! Carries a profile over from the recorded build to the original, and says how much of it fits.
//!
//! A profile knows code by the linkage name of its function, and by its line within that. Rust's
//! names change with the version of any crate, and lines move with every edit.

mod lines;
mod names;

use std::path::Path;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use crate::binary::{Binary, InlineStacks, LineOffset};
use crate::export::gcc::MovedLines;
use crate::model::FileOffset;
use lines::Lines;

/// With less of its weight in use, a profile marks more hot code as cold than it helps.
const LEAST_USABLE: f64 = 0.5;

/// The functions of a build, by their linkage names.
#[derive(Default)]
pub(super) struct Outline(HashMap<String, Function>);

#[derive(Default)]
struct Function {
    /// What tells it from other instances of the same generic function, the most telling first.
    marks: [String; 2],
    lines: Lines,
}

impl Outline {
    /// The functions that have code, inlined or not, each with its lines.
    pub(super) fn of_lines(binary: &Binary) -> Self {
        let (stacks, mut outline) = (InlineStacks::new(binary), Self::default());
        stacks.for_each_place(|offset, _| {
            for frame in stacks.as_linked_at(offset) {
                let line = frame.line_offset();
                let function = outline.0.entry(frame.linkage_name.unwrap_or_default());
                let function = function.or_insert_with(|| {
                    let unit = stacks.unit_name_at(offset).unwrap_or_default();
                    let marks = [
                        frame.source_name.unwrap_or_default(),
                        names::stem_of(&unit).into(),
                    ];
                    Function {
                        marks,
                        lines: Lines::new(),
                    }
                });
                if let Some(line) = line {
                    function.lines.entry(line).or_default().insert(frame.column);
                }
            }
        });
        outline
    }

    /// The functions that have a symbol.
    pub(super) fn of_symbols(binary: &Binary) -> Self {
        let functions = binary.symbols().map(|symbol| {
            let size = symbol.range.end.0.saturating_sub(symbol.range.start.0);
            let (marks, lines) = ([size.to_string(), String::new()], Lines::new());
            (symbol.linkage_name.clone(), Function { marks, lines })
        });
        Self(functions.collect())
    }

    pub(super) fn has(&self, function: &str) -> bool {
        self.0.contains_key(function)
    }
}

/// What has become of the recorded build's names and lines. The default leaves all as they are.
#[derive(Default)]
pub(super) struct Matching {
    names: HashMap<String, String>,
    /// By the name in the recorded build.
    pub lines: MovedLines,
}

impl Matching {
    pub(super) fn new(old: &Outline, new: &Outline) -> Self {
        let (names, lines) = (names::pair(old, new), MovedLines::default());
        let mut matching = Self { names, lines };
        for (name, function) in &old.0 {
            let successor = new.0.get(matching.name(name));
            if let Some(successor) = successor.filter(|it| it.lines != function.lines) {
                let moved = lines::align(&function.lines, &successor.lines);
                matching.lines.insert(name.clone(), moved);
            }
        }
        matching
    }

    pub(super) fn has_new_names(&self) -> bool {
        !self.names.is_empty()
    }

    /// What the original calls a function.
    pub(super) fn name<'a>(&'a self, old: &'a str) -> &'a str {
        self.names.get(old).map_or(old, |new| new)
    }

    /// Gives each function in a text profile the name that it has in the original.
    pub(super) fn rename_in(&self, profile: &str) -> String {
        let ends_name = |it: char| !it.is_alphanumeric() && !"_.$".contains(it);
        let pieces = profile.split_inclusive(ends_name).flat_map(|piece| {
            let (word, end) = piece.split_at(piece.trim_end_matches(ends_name).len());
            [self.name(word), end]
        });
        pieces.collect()
    }
}

/// The weight of a profile, by the original's names and lines.
#[derive(Default)]
pub(super) struct Places(Vec<(Place, u64)>);

struct Place {
    /// The function, and each that it was inlined into.
    functions: Vec<String>,
    line: LineOffset,
    column: u32,
}

impl Places {
    pub(super) fn new(
        recorded: &Binary,
        weights: &[(FileOffset, u64)],
        matching: &Matching,
    ) -> Self {
        let stacks = InlineStacks::new(recorded);
        let place = |offset| {
            let frames = stacks.as_linked_at(offset);
            let names = Vec::from_iter(frames.iter().filter_map(|it| it.linkage_name.as_deref()));
            let (line, column) = (frames.first()?.line_offset()?, frames[0].column);
            let moved = matching
                .lines
                .get(*names.first()?)
                .and_then(|it| it.get(&line));
            Some(Place {
                functions: names.iter().map(|it| matching.name(it).into()).collect(),
                line: *moved.unwrap_or(&line),
                column,
            })
        };
        Self(
            weights
                .iter()
                .filter_map(|&(offset, weight)| Some((place(offset)?, weight)))
                .collect(),
        )
    }

    pub(super) fn shares_in(&self, build: &Outline) -> Shares {
        let has_functions = |place: &Place| place.functions.iter().all(|it| build.has(it));
        let has_code = |place: &Place| {
            let columns = || build.0[&place.functions[0]].lines.get(&place.line);
            has_functions(place) && columns().is_some_and(|it| it.contains(&place.column))
        };
        let sum = |counts: &dyn Fn(&Place) -> bool| {
            let counted = self.0.iter().filter(|it| counts(&it.0));
            counted.map(|it| it.1 as f64).sum::<f64>()
        };
        let all = sum(&|_| true).max(1.0);
        Shares {
            functions: sum(&has_functions) / all,
            code: sum(&has_code) / all,
        }
    }
}

/// How much of a profile's weight a build can use, from 0 to 1.
pub(super) struct Shares {
    /// The part in functions that the build has.
    pub functions: f64,
    /// The part in lines or blocks that were found in it.
    pub code: f64,
}

impl Shares {
    /// Puts the shares in words, as an error if they are too small.
    pub(super) fn judge(&self, build: &Path) -> Result<String> {
        let [functions, code] = [self.functions, self.code].map(|it| (100.0 * it).abs());
        let verdict = format!(
            "{code:.1}% of the profile matches {}, and {functions:.1}% is in functions that it has",
            build.display()
        );
        ensure!(
            self.code >= LEAST_USABLE,
            "only {verdict}: build it with the compiler and the flags of the recorded build, or \
             record a newer build"
        );
        Ok(verdict)
    }
}
