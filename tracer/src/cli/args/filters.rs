//! The flags that choose branches, for live capture and for recordings alike.

use std::ffi::OsString;
use std::ops::Range;

use anyhow::{Context, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use tracer_common::filter::BranchFilter;

use super::values;
use crate::abi::attr::BranchSampleType;
use crate::model::{RuntimeAddr, Selection};
use crate::pmu::BranchTypes;
use crate::session::Filter;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct FilterArgs {
    /// Keep these kinds of branch, by perf's names: any, any_call, any_ret, call, ind_call,
    /// ind_jmp, cond, u, k, in_tx, no_tx, abort_tx, stack, ...
    #[arg(short = 'j', long = "branch-filter", value_name = "LIST")]
    branch_types: Vec<BranchTypes>,
    /// Keep only mispredicted branches
    #[arg(long)]
    mispredicted: bool,
    /// Keep only branches that came at least N cycles after the one before
    #[arg(long, value_name = "N", value_parser = |text: &str| values::number_in::<u16>(text, 0..=u16::MAX.into()))]
    min_cycles: Option<u16>,
    /// Keep only branches with an end in this executable or library (a list, or repeat the flag).
    /// Where samples are counted, keep those that landed in it
    #[arg(long, value_name = "NAME", value_parser = OsStringValueParser::new().try_map(names))]
    dso: Vec<Names>,
    /// Keep only branches with an end in this function (a list, or repeat the flag). Where samples
    /// are counted, keep those that landed in it
    #[arg(long, value_name = "NAME", value_parser = OsStringValueParser::new().try_map(names))]
    symbol: Vec<Names>,
    /// Keep only branches with an end at these runtime addresses, in hex, END not included
    #[arg(long, value_name = "START..END", value_parser = address_range)]
    range: Option<Range<RuntimeAddr>>,
}

impl FilterArgs {
    /// All that `-j` named.
    pub(crate) fn branch_types(&self) -> BranchTypes {
        BranchTypes(
            self.branch_types
                .iter()
                .fold(BranchSampleType::empty(), |all, one| all | one.0),
        )
    }

    pub(crate) fn selection(&self) -> Selection {
        let mut filter = self.branch_types().filter();
        if self.mispredicted {
            filter.conditions |= BranchFilter::MISPREDICTED;
        }
        filter.min_cycles = self.min_cycles.unwrap_or(0);
        if let Some(range) = &self.range {
            (filter.range_start, filter.range_end) = (range.start, range.end);
        }
        let all = |lists: &[Names]| lists.iter().flat_map(|list| list.0.clone()).collect();
        Selection {
            filter,
            dsos: all(&self.dso),
            symbols: all(&self.symbol),
        }
    }

    /// Takes out what `--dso` and `--symbol` named, so that they filter nothing.
    pub(crate) fn take_names(&mut self) -> (Vec<String>, Vec<String>) {
        let take = |lists: &mut Vec<Names>| lists.drain(..).flat_map(|list| list.0).collect();
        (take(&mut self.dso), take(&mut self.symbol))
    }

    /// A filter for recordings that keeps these branches, of any sample.
    pub(crate) fn filter(&self) -> Filter {
        let mut filter = Filter::of_branches(self.selection());
        filter.needs_call_stack_mode = self.branch_types().0.contains(BranchSampleType::CALL_STACK);
        filter
    }
}

#[derive(Clone, Debug)]
struct Names(Vec<String>);

/// Splits a list of names, though not at the commas inside `map<int, int>` or `f(int, int)`.
fn names(list: OsString) -> anyhow::Result<Names> {
    // The names of mapped files are made UTF-8 in the same way.
    let list = list.to_string_lossy();
    let (mut names, mut start, mut depth) = (Vec::new(), 0, 0_u32);
    for (at, letter) in list.char_indices() {
        let stem = list[..at].trim_end_matches(['<', '=', '-', '>']);
        let word = stem.rsplit(|it: char| !it.is_alphanumeric() && it != '_');
        let is_operator = word.take(1).eq(["operator"]);
        match letter {
            '<' | '>' if is_operator => {}
            ',' if list[..at].ends_with("::operator") => {}
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            ',' if depth == 0 => names.push(&list[std::mem::replace(&mut start, at + 1)..at]),
            _ => {}
        }
    }
    names.push(&list[start..]);
    let names = names.into_iter().map(str::trim).filter(|it| !it.is_empty());
    let names = Vec::from_iter(names.map(str::to_owned));
    // An unset shell variable must not turn the filter off.
    ensure!(!names.is_empty(), "the list is empty");
    Ok(Names(names))
}

fn address_range(text: &str) -> anyhow::Result<Range<RuntimeAddr>> {
    let address = |text: &str| {
        let text = text.trim().to_ascii_lowercase();
        u64::from_str_radix(text.strip_prefix("0x").unwrap_or(&text), 16)
            .map(RuntimeAddr)
            .with_context(|| format!("`{text}` is not a 64-bit hex address"))
    };
    let (start, end) = text
        .split_once("..")
        .context("write it like 0x401000..0x402000")?;
    let range = address(start)?..address(end)?;
    ensure!(!range.is_empty(), "the end must be above the start");
    Ok(range)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_hex_however_it_is_typed() {
        let range = RuntimeAddr(0x40a000)..RuntimeAddr(0x40b000);
        assert_eq!(address_range("0x40a000..0x40b000").unwrap(), range);
        assert_eq!(address_range(" 0X40A000 .. 40b000\r").unwrap(), range);
        for wrong in ["0x2..0x1", "0x1", "0x1..", "0x1..0xg"] {
            assert!(address_range(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn lists_split_between_names_only() {
        let wanted = [
            "main",
            "K::operator<",
            "std::map<int, int>::find",
            "operator<<(std::ostream&, K)",
            "K::operator<=>",
            "K::operator,",
            "run<binary_operator>",
            "f(int, char)",
        ];
        let list = wanted.join(", ") + ",\r";
        assert_eq!(names(list.into()).unwrap().0, wanted);
        assert!(names("".into()).is_err() && names(" ,".into()).is_err());
    }
}
