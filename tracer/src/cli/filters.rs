//! The flags that choose branches, for live capture and for recordings alike.

use std::ops::Range;

use anyhow::{Context, ensure};
use tracer_common::filter::BranchFilter;

use crate::abi::attr::BranchSampleType;
use crate::model::{RuntimeAddr, Selection};
use crate::pmu::BranchTypes;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Keep these kinds of branch, by perf's names: any, any_call, any_ret, call, ind_call,
    /// ind_jmp, cond, u, k, in_tx, no_tx, abort_tx, stack, ...
    #[arg(short = 'j', long = "branch-filter", value_name = "LIST")]
    branch_types: Vec<BranchTypes>,
    /// Keep only mispredicted branches
    #[arg(long)]
    mispredicted: bool,
    /// Keep only branches that came at least N cycles after the one before
    #[arg(long, value_name = "N")]
    min_cycles: Option<u16>,
    /// Keep only branches with an end in this executable or library (a list, or repeat the flag)
    #[arg(long, value_name = "NAME")]
    dso: Vec<String>,
    /// Keep only branches with an end in this function (a list, or repeat the flag)
    #[arg(long, value_name = "NAME")]
    symbol: Vec<String>,
    /// Keep only branches with an end at these runtime addresses, in hex, END not included
    #[arg(long, value_name = "START..END", value_parser = address_range)]
    range: Option<Range<RuntimeAddr>>,
}

impl FilterArgs {
    /// All that `-j` named.
    pub fn branch_types(&self) -> BranchTypes {
        BranchTypes(
            self.branch_types
                .iter()
                .fold(BranchSampleType::empty(), |all, one| all | one.0),
        )
    }

    pub fn selection(&self) -> Selection {
        let mut filter = self.branch_types().filter();
        if self.mispredicted {
            filter.conditions |= BranchFilter::MISPREDICTED;
        }
        filter.min_cycles = self.min_cycles.unwrap_or(0);
        if let Some(range) = &self.range {
            (filter.range_start, filter.range_end) = (range.start, range.end);
        }
        Selection {
            filter,
            dsos: names(&self.dso),
            symbols: names(&self.symbol),
        }
    }
}

/// Splits lists of names, though not at the commas inside `map<int, int>` or `f(int, int)`.
fn names(lists: &[String]) -> Vec<String> {
    let split = lists.iter().flat_map(|list| {
        let mut depth = 0_u32;
        list.split(move |c| {
            match c {
                '<' | '(' | '[' => depth += 1,
                '>' | ')' | ']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == ',' && depth == 0
        })
    });
    split
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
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
        let lists = [
            "main, std::map<int, int>::find".to_owned(),
            "f(int, char),".to_owned(),
        ];
        assert_eq!(
            names(&lists),
            ["main", "std::map<int, int>::find", "f(int, char)"]
        );
    }
}
