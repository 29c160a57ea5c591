//! Makes the profile of clang and rustc, through `llvm-profgen`.
//!
//! It is text, which a compiler of any version of LLVM reads. Each level of inlining indents by one:
//!
//! ```text
//! main:1200:1           a function, its total and how often it was entered
//!  2.1: 40 parse:38     a line, its discriminator, its count, and what it called
//!  5: helper:800        a function that was inlined at line 5
//!   1: 400
//! ```

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Tool;
use super::folder::{joined, read_text};
use super::job::Work;
use super::matching::Matching;
use crate::export::{BinaryCounts, autofdo};

/// Returns the profile, with the names and lines of the original.
pub(super) fn convert(
    tool: &Tool,
    counts: &BinaryCounts,
    matching: &Matching,
    work: &Work,
) -> Result<PathBuf> {
    let folder = work.folder;
    let exported = folder.write("ranges", |out| autofdo::write_llvm(counts, out))?;
    let converted = folder.empty("converted")?;
    let own: [OsString; 4] = [
        joined("--binary=", &work.recorded.file.real_path),
        joined("--unsymbolized-profile=", &exported),
        joined("--output=", &converted),
        "--format=text".into(),
    ];
    tool.run(&[&own, work.tool_flags].concat(), folder.user)?;
    let mut text = read_text(&converted)?;
    // Probes are numbered, so they do not move with their lines.
    if !work.recorded.has_probes {
        text = move_lines(&text, matching);
    }
    let text = matching.rename_in(&text);
    folder.write("profile", |out| out.write_all(text.as_bytes()))
}

fn move_lines(profile: &str, matching: &Matching) -> String {
    let (mut moved, mut functions) = (String::new(), Vec::new());
    for line in profile.lines() {
        let content = line.trim_start_matches(' ');
        let indent = &line[..line.len() - content.len()];
        let (offset, rest) = content.split_at(content.find(['.', ':']).unwrap_or(0));
        functions.truncate(indent.len());
        let new_offset = || {
            let lines = matching.lines.get(*functions.last()?)?;
            lines.get(&offset.parse().ok()?)
        };
        moved += &match new_offset() {
            Some(offset) => format!("{indent}{offset}{rest}\n"),
            None => format!("{line}\n"),
        };
        // What follows a line of counts is never indented further, so its entry is not used.
        let function = content.split_once(": ").map_or(content, |it| it.1);
        functions.push(function.split(':').next().unwrap_or_default());
    }
    moved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_moves_with_the_function_that_it_is_in() {
        let mut matching = Matching::default();
        matching
            .lines
            .insert("main".into(), [(2, 3), (5, 9)].into());
        matching.lines.insert("helper".into(), [(2, 1)].into());
        let before = "main:9:1\n 2.1: 4 parse:3\n 5: helper:8\n  2: 4\n 2: 1\nparse:1:1\n 2: 1\n";
        let after = "main:9:1\n 3.1: 4 parse:3\n 9: helper:8\n  1: 4\n 3: 1\nparse:1:1\n 2: 1\n";
        assert_eq!(move_lines(before, &matching), after);
    }
}
