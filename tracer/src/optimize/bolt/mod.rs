//! Runs BOLT, so that its result can be shipped, and its recordings can optimize the next one.

mod headers;
mod labels;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::Tool;
use super::folder::{joined, read_text};
use super::job::Work;
use super::matching::{Matching, Outline, Shares};
use crate::binary::{InlineStacks, Symbol, give_own_id};
use crate::export::{BinaryCounts, bolt};

const FLAGS: [&str; 4] = [
    "-reorder-blocks=ext-tsp",
    "-split-functions",
    "-split-all-cold",
    // The result gets a table that leads from its addresses back to those of the input.
    "-enable-bat",
];
const KEEP_DEBUG_INFO: &str = "-update-debug-sections";
/// The first version that has `cdsort`.
const BOLT_WITH_CDSORT: u32 = 18;
/// The first version that moves the labels of computed gotos in position-independent code.
const BOLT_WITH_LABELS: u32 = 21;
/// The user is told if BOLT leaves a function alone that has this share of the branches.
const HOT: f64 = 0.02;

/// Returns the optimized original.
pub(super) fn rewrite(tool: &Tool, counts: &BinaryCounts, work: &mut Work) -> Result<PathBuf> {
    let (folder, original) = (work.folder, work.original);
    let exported = folder.write("branches", |out| bolt::write(counts, out))?;
    let functions = Outline::of_symbols(&original.binary);
    let matching = Matching::new(&Outline::of_symbols(&work.recorded.binary), &functions);
    let [profile, kind] = match work.is_original_recorded() {
        true => [joined("-p=", &exported), "-pa".into()],
        false => {
            let profile = by_function(tool, &exported, &matching, work)?;
            [joined("-data=", &profile), "-infer-stale-profile".into()]
        }
    };
    let result = folder.empty("result")?;
    let input = original.file.real_path.clone().into();
    let mut arguments = vec![input, profile, joined("-o=", &result), kind];
    arguments.extend(FLAGS.map(OsString::from));
    arguments.push(match tool.version() {
        Some(..BOLT_WITH_CDSORT) => "-reorder-functions=hfsort+".into(),
        _ => "-reorder-functions=cdsort".into(),
    });
    let labelled = labels::find(original)?;
    if labelled.are_packed || tool.version() < Some(BOLT_WITH_LABELS) {
        arguments.extend(
            labelled
                .functions
                .iter()
                .map(|it| selecting("-skip-funcs", it)),
        );
    }
    // Only the listing of a function tells whether BOLT will work on it.
    let shares = shares_of_functions(counts, work, &matching);
    let hot = Vec::from_iter(
        shares
            .iter()
            .filter(|it| *it.1 >= HOT && functions.has(it.0)),
    );
    arguments.extend(hot.iter().map(|it| selecting("-print-only", it.0)));
    arguments.extend((!hot.is_empty()).then(|| "-print-cfg".into()));
    let said = run(tool, &arguments, work)?;

    if !work.is_original_recorded() {
        let present = shares
            .iter()
            .filter(|it| functions.has(it.0))
            .map(|it| it.1)
            .sum();
        let shares = Shares {
            functions: present,
            code: present * matched_share(&said),
        };
        work.notices.push(shares.judge(&original.file.path)?);
    }
    for (name, share) in hot {
        let mut symbols = original
            .binary
            .symbols()
            .filter(|it| it.linkage_name == *name)
            .peekable();
        let shown = symbols.peek().map_or(name.clone(), |it| it.name.clone());
        let is_optimized = |symbol: &Symbol| {
            let vaddr = original.binary.vaddr(symbol.range.start);
            vaddr.is_ok_and(|it| is_simple(&said, it.0))
        };
        if !symbols.any(|it| is_optimized(&it)) {
            let is_split = functions.has(&format!("{name}.cold"));
            let cause = cause(labelled.functions.contains(name), is_split);
            let share = 100.0 * share;
            work.notices.push(format!(
                "BOLT could not optimize {shown}, which has {share:.0}% of the branches: {cause}"
            ));
        }
    }
    finish(&result, &mut work.notices).context("cannot finish BOLT's result")?;
    Ok(result)
}

/// Converts the addresses of the recorded build to blocks of functions, which BOLT can find again
/// in another build.
fn by_function(tool: &Tool, exported: &Path, matching: &Matching, work: &Work) -> Result<PathBuf> {
    let (folder, converted) = (work.folder, work.folder.empty("converted")?);
    let arguments = [
        work.recorded.file.real_path.clone().into(),
        joined("-p=", exported),
        joined("-o=", &folder.empty("unused")?),
        joined("-w=", &converted),
        "-pa".into(),
        "-aggregate-only".into(),
    ];
    tool.run(&arguments, folder.user)?;
    let renamed = matching.rename_in(&read_text(&converted)?);
    let mut namesakes = BTreeMap::<_, u32>::new();
    for symbol in work.original.binary.symbols() {
        *namesakes.entry(symbol.linkage_name.clone()).or_default() += 1;
    }
    // A local function is called `NAME/FILE/N`, and rustc's files have a hash in their names. If
    // it has no namesake, BOLT knows it as `NAME/1` too.
    let without_file = |line: &str| {
        let (name, _) = line.strip_prefix("  - name:")?.split_once('/')?;
        let name = name.trim_start_matches([' ', '\'']);
        (namesakes.get(name) == Some(&1)).then(|| format!("  - name:            '{name}/1'"))
    };
    folder.write("profile.yaml", |out| {
        let mut lines = renamed.lines();
        lines
            .try_for_each(|line| writeln!(out, "{}", without_file(line).as_deref().unwrap_or(line)))
    })
}

/// Keeps the debug information, unless that is what BOLT fails on.
fn run(tool: &Tool, own: &[OsString], work: &mut Work) -> Result<String> {
    let run =
        |more: &[OsString]| tool.run(&[own, more, work.tool_flags].concat(), work.folder.user);
    if !work.original.has_lines {
        return run(&[]);
    }
    // BOLT 19 never finishes with compressed DWARF, and puts new `.dwo` files beside the old ones.
    let kept = if work.original.has_compressed_lines {
        Err(anyhow!("it is compressed: link without -gz"))
    } else if InlineStacks::new(&work.original.binary).is_split() {
        Err(anyhow!("it is split: build without -gsplit-dwarf"))
    } else {
        run(&[KEEP_DEBUG_INFO.into()])
    };
    kept.or_else(|error| {
        let said = run(&[])?;
        work.notices.push(format!(
            "BOLT could not keep the debug information, since {error:#}"
        ));
        Ok(said)
    })
}

fn finish(result: &Path, notices: &mut Vec<String>) -> Result<()> {
    let mut bytes = fs::read(result)?;
    notices.extend(headers::restore(&mut bytes).err().map(String::from));
    fs::write(result, bytes)?;
    give_own_id(&File::options().read(true).write(true).open(result)?.into())
}

/// The share of the branches in each function, by its name in the original.
fn shares_of_functions(
    counts: &BinaryCounts,
    work: &Work,
    matching: &Matching,
) -> BTreeMap<String, f64> {
    let (weights, mut shares) = (counts.weights(), BTreeMap::new());
    let all = weights.values().sum::<u64>() as f64;
    for (offset, weight) in weights {
        if let Ok(symbol) = work.recorded.binary.symbol(offset) {
            let name = matching.name(whole(&symbol.linkage_name));
            *shares.entry(name.into()).or_default() += weight as f64 / all;
        }
    }
    shares
}

/// The function that a part such as `parse.cold.0` was split from.
fn whole(name: &str) -> &str {
    let unnumbered = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    let mut parts = [".cold", ".warm", ".org"].into_iter();
    parts
        .find_map(|it| unnumbered.strip_suffix(it))
        .unwrap_or(name)
}

/// A flag that names a function and its cold part. BOLT adds `/N` to the name of a local one.
fn selecting(flag: &str, function: &str) -> OsString {
    let escaped = function.chars().flat_map(|it| {
        let is_special = it.is_ascii_punctuation() && it != '_';
        is_special.then_some('\\').into_iter().chain([it])
    });
    format!(r"{flag}={}(\.cold.*)?(/.*)?", String::from_iter(escaped)).into()
}

/// Whether BOLT has listed the function at `address` as one whose every jump it understands.
fn is_simple(said: &str, address: u64) -> bool {
    let mut listings = said.split("Binary Function \"").skip(1);
    listings.any(|listing| {
        let field = |name: &str| {
            let mut fields = listing.lines().filter_map(|line| line.split_once(':'));
            fields.find(|it| it.0.trim() == name).map(|it| it.1.trim())
        };
        field("Address") == Some(&format!("{address:#x}")) && field("IsSimple") == Some("1")
    })
}

fn cause(has_labels: bool, is_split: bool) -> &'static str {
    match (has_labels, is_split) {
        (true, _) => "it uses computed goto; --with clang or --with gcc optimizes it",
        (_, true) => "GCC has split it; build with -fno-reorder-blocks-and-partition",
        _ => {
            "it has jumps that BOLT cannot follow; a compiler's profile, from --with, has no such limit"
        }
    }
}

/// How much of the profile that BOLT has read is in blocks that it has found again.
fn matched_share(said: &str) -> f64 {
    let sum = |line_with: &str, end: &str| {
        let lines = said.lines().filter(|line| line.contains(line_with));
        let numbers = lines.filter_map(|line| line.split_once(end)?.0.rsplit([' ', '(']).next());
        let numbers = numbers.filter_map(|it| it.parse::<f64>().ok().filter(|it| it.is_finite()));
        (numbers.sum::<f64>() / 100.0).min(1.0)
    };
    let stale = sum(
        "samples in the binary",
        "%) belong to functions with invalid",
    );
    // Later versions have a line for each way of finding a block. Its share of samples would count
    // only the first block of each function.
    1.0 - stale * (1.0 - sum("inference found", "% of basic blocks"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mark_at_the_end_of_a_name_makes_it_a_part() {
        let rust = "_ZN$LT$app..coldest..Tree$GT$4walk17h0123456789abcdefE";
        assert_eq!(
            ["utf8.cold.0", "utf8.cold", "utf8", rust].map(whole),
            ["utf8", "utf8", "utf8", rust]
        );
    }

    #[test]
    fn the_matched_share_allows_for_blocks_that_were_found_again() {
        let said = "BOLT-WARNING: 5 out of 10 samples in the binary (50.0%) belong to functions with invalid\n\
            BOLT-INFO: inference found an exact match for 75.00% of basic blocks (3 out of 4 stale) \
            responsible for 10.00% samples (1 out of 10 stale)";
        assert_eq!([said, ""].map(matched_share), [0.875, 1.0]);
    }
}
