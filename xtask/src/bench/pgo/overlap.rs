//! How alike tracer's counts of branches and the exact ones are.

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::Workload;
use super::callgrind::{self, Edges};
use crate::bench::Bench;

/// It reads the recording of `plain`.
pub(super) fn print(bench: &Bench, workload: &Workload) -> Result<()> {
    let sh = bench.sh;
    let counted = callgrind::count(sh, "plain", workload.counted())?.within_program;
    let overlap = overlap(&sampled_edges(bench)?, &counted);
    println!("\nOverlap with exact counts: {overlap:.3}");
    Ok(())
}

/// The recorded jumps and calls within the program. To callgrind, the PLT is outside it.
fn sampled_edges(Bench { sh, tracer, .. }: &Bench) -> Result<Edges> {
    let address = |end: &Value| {
        end["dso"].as_str().filter(|it| it.ends_with("/plain"))?;
        end["sym"].as_str().filter(|it| !it.ends_with("@plt"))?;
        u64::from_str_radix(end["vaddr"].as_str()?.strip_prefix("0x")?, 16).ok()
    };
    let report = cmd!(sh, "{tracer} report plain.data --json").ignore_stderr();
    let mut edges = Edges::new();
    for line in report.read()?.lines() {
        let row: Value = serde_json::from_str(line)?;
        if let Some(ends) = address(&row["from"]).zip(address(&row["to"]))
            && row["kind"] != "ret"
        {
            edges.insert(ends, row["count"].as_u64().context("a row has no count")?);
        }
    }
    Ok(edges)
}

/// How alike two profiles are: the sum, over all branches, of the smaller of their two shares.
pub fn overlap(a: &Edges, b: &Edges) -> f64 {
    let [all_a, all_b] = [a, b].map(|edges| edges.values().sum::<u64>() as f64);
    let smaller = |(ends, &count): (_, &u64)| {
        Some(f64::min(count as f64 / all_a, *b.get(ends)? as f64 / all_b))
    };
    a.iter().filter_map(smaller).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_compares_shares_and_not_counts() {
        let a = Edges::from([((1, 2), 3), ((3, 4), 1)]);
        let b = Edges::from([((1, 2), 50), ((3, 4), 40), ((5, 6), 10)]);
        assert_eq!([overlap(&a, &b), overlap(&b, &a)], [0.75; 2]);
    }
}
