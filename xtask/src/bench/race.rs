//! Compares the CPU time of programs by running them all at once on one CPU.
//!
//! A VM's speed drifts by a third within seconds. Programs that take turns every few milliseconds
//! meet the same drift, so a few passes can tell apart what hundreds of separate runs cannot.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Says that it is ready, waits for the end of its input, and prints what the program took.
const WRAPPER: &str = r#"echo; read; taskset -c 1 "$@" >/dev/null 2>&1 || exit; times"#;

const PASSES: usize = 7;
/// The 97.5th percentile of Student's t distribution for that many passes.
const STUDENT: f64 = 2.447;

/// One program of a race.
pub struct Entrant {
    /// A command that runs the rest of its arguments, such as a recorder. Its own time is not counted.
    pub launcher: Vec<String>,
    pub program: Vec<String>,
}

/// An entrant's CPU seconds in each pass.
pub struct Times(Vec<f64>);

impl Times {
    /// The geometric mean of the ratios in each pass, and half the width of its 95% interval.
    pub fn ratio_to(&self, other: &Self) -> (f64, f64) {
        let logarithms = self.0.iter().zip(&other.0).map(|(a, b)| (a / b).ln());
        let count = PASSES as f64;
        let mean = logarithms.clone().sum::<f64>() / count;
        let variance = logarithms.map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = mean.exp() * (STUDENT * (variance / count).sqrt()).sinh();
        (mean.exp(), margin)
    }

    /// The same as a cell of a table, such as `1.5% ± 0.2`.
    pub fn excess_over(&self, other: &Self) -> String {
        let (ratio, margin) = self.ratio_to(other);
        format!("{:.1}% ± {:.1}", 100.0 * (ratio - 1.0), 100.0 * margin)
    }
}

/// Runs the entrants in `folder`, and returns their times in the same order.
pub fn run(folder: &std::path::Path, entrants: &[Entrant]) -> Result<Vec<Times>> {
    let mut times = Vec::from_iter(entrants.iter().map(|_| Times(Vec::new())));
    for _ in 0..PASSES {
        let mut running = Vec::new();
        for entrant in entrants {
            let mut child = Command::new("env")
                .arg("LC_NUMERIC=C")
                .args(&entrant.launcher)
                .args(["bash", "-c", WRAPPER, "bash"])
                .args(&entrant.program)
                .current_dir(folder)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()?;
            let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
            lines.next().transpose()?;
            running.push((child, lines));
        }
        for (child, _) in &mut running {
            drop(child.stdin.take());
        }
        for ((mut child, lines), (times, entrant)) in
            running.into_iter().zip(times.iter_mut().zip(entrants))
        {
            let last = lines.last().transpose()?.unwrap_or_default();
            ensure!(child.wait()?.success(), "{:?} failed", entrant.program);
            let seconds: Option<f64> = last.split(' ').map(seconds).sum();
            times.0.push(seconds.context("bash gave no times")?);
        }
    }
    Ok(times)
}

/// Reads a time such as `1m2.345s`.
fn seconds(text: &str) -> Option<f64> {
    let (minutes, seconds) = text.strip_suffix('s')?.split_once('m')?;
    Some(minutes.parse::<f64>().ok()? * 60.0 + seconds.parse::<f64>().ok()?)
}
