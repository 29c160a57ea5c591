//! Runs two programs in turns, checks that they agree, and says how much faster the second is.

use std::fmt;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// How two programs compare.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub(crate) struct Comparison {
    /// How the original ended. The optimized program ended alike.
    pub status: ExitStatus,
    /// The outputs were the same. It is false if the original's own output varies from run to run,
    /// so that they could not be compared.
    pub outputs_agree: bool,
    /// The geometric mean of the original's times, in seconds.
    pub original_seconds: f64,
    /// The same for the optimized program.
    pub optimized_seconds: f64,
    /// The ratio of the two.
    pub speedup: Speedup,
}

/// The original's time divided by the optimized program's, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub(crate) struct Speedup {
    /// The geometric mean over the pairs of runs.
    pub mean: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

struct Run {
    status: ExitStatus,
    output_hash: u64,
    seconds: f64,
}

/// Runs each program `pairs` times, at least twice. The closures make the command for one run.
/// It is an error if the exit statuses or the standard outputs differ.
pub(crate) fn compare(
    pairs: usize,
    original: &dyn Fn() -> Result<Command>,
    optimized: &dyn Fn() -> Result<Command>,
) -> Result<Comparison> {
    ensure!(pairs >= 2, "a comparison needs at least two runs of each");
    let mut runs = [Vec::new(), Vec::new()];
    for pair in 0..pairs {
        // Each goes first as often as the other, so that a drift in the machine's speed cancels.
        for which in [pair % 2, 1 - pair % 2] {
            runs[which].push(run([original, optimized][which]()?)?);
        }
    }
    let [before, after] = runs;
    let (status, output) = (before[0].status, before[0].output_hash);
    for (name, runs) in [("original", &before), ("optimized program", &after)] {
        let other = runs.iter().find(|run| run.status != status);
        other.map_or(Ok(()), |other| {
            Err(anyhow::anyhow!(
                "the original ended with {status}, and a later run of the {name} with {}",
                other.status
            ))
        })?;
    }
    let has_same_output = |runs: &[Run]| runs.iter().all(|run| run.output_hash == output);
    let outputs_agree = has_same_output(&before);
    ensure!(
        !outputs_agree || has_same_output(&after),
        "the optimized program's output differs from the original's"
    );
    let ratios = before
        .iter()
        .zip(&after)
        .map(|(a, b)| a.seconds / b.seconds);
    let seconds = |runs: &[Run]| mean(runs.iter().map(|run| run.seconds.ln())).exp();
    Ok(Comparison {
        status,
        outputs_agree,
        original_seconds: seconds(&before),
        optimized_seconds: seconds(&after),
        speedup: Speedup::of(&Vec::from_iter(ratios)),
    })
}

fn run(mut command: Command) -> Result<Run> {
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let start = Instant::now();
    let child = command.spawn();
    let program = command.get_program().display();
    let mut child = child.with_context(|| format!("cannot run {program}"))?;
    let mut hash = OutputHash::default();
    let copied = (child.stdout.take()).map(|mut output| io::copy(&mut output, &mut hash));
    let status = child.wait()?;
    copied.transpose()?;
    Ok(Run {
        status,
        output_hash: hash.0.finish(),
        seconds: start.elapsed().as_secs_f64(),
    })
}

/// SipHash gives the same value however the bytes are cut into writes.
#[derive(Default)]
struct OutputHash(DefaultHasher);

impl Write for OutputHash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Speedup {
    /// Student's interval for the mean of the logarithms of two or more ratios.
    fn of(ratios: &[f64]) -> Self {
        let logarithms = ratios.iter().map(|ratio| ratio.ln());
        let middle = mean(logarithms.clone());
        let freedom = ratios.len() - 1;
        let variance_of_mean = mean(logarithms.map(|it| (it - middle).powi(2))) / freedom as f64;
        let margin = student_97_5(freedom) * variance_of_mean.sqrt();
        Self {
            mean: middle.exp(),
            low: (middle - margin).exp(),
            high: (middle + margin).exp(),
        }
    }
}

impl fmt::Display for Speedup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mean, low, high } = *self;
        let verdict = match (low > 1.0, high < 1.0) {
            (true, _) => "faster",
            (_, true) => "slower",
            _ => "no measurable speed-up",
        };
        write!(
            f,
            "{verdict}: {mean:.3} times the original's speed (95% interval {low:.3} to {high:.3})"
        )
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// The 97.5th percentile of Student's t distribution. Past the table, a fit is within 0.01 of it.
fn student_97_5(freedom: usize) -> f64 {
    const FIRST: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    let fit = |freedom: f64| 1.96 + 2.37 / freedom + 3.3 / freedom.powi(2);
    FIRST
        .get(freedom - 1)
        .copied()
        .unwrap_or(fit(freedom as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_percentiles_are_those_of_the_printed_tables() {
        for (freedom, known) in [(6, 2.447), (10, 2.228), (30, 2.042), (120, 1.980)] {
            assert!((student_97_5(freedom) - known).abs() < 0.01, "{freedom}");
        }
    }

    #[test]
    fn the_verdict_follows_the_interval() {
        // The logarithms have a mean of 0.2 and a standard error of 0.01 / √3.
        let faster = Speedup::of(&[0.19, 0.2, 0.21].map(f64::exp));
        assert_eq!(
            faster.to_string(),
            "faster: 1.221 times the original's speed (95% interval 1.191 to 1.252)"
        );
        let verdict = |ratios: &[f64]| Speedup::of(ratios).to_string();
        assert!(verdict(&[0.8, 0.81, 0.82]).starts_with("slower"));
        assert!(verdict(&[0.9, 1.5, 1.2]).starts_with("no measurable"));
    }

    fn compare_scripts(original: &str, optimized: &str) -> Result<Comparison> {
        let shell = |script| {
            let mut command = Command::new("sh");
            command.args(["-c", script]);
            Ok(command)
        };
        compare(2, &|| shell(original), &|| shell(optimized))
    }

    #[test]
    fn another_status_or_output_is_an_error_unless_the_original_varies() {
        let same = compare_scripts("printf ab; exit 3", "printf a; printf b; exit 3").unwrap();
        assert!(same.outputs_agree && same.status.code() == Some(3));
        let error = |a, b| compare_scripts(a, b).unwrap_err().to_string();
        assert!(error("echo a", "echo b").contains("output differs"));
        assert!(error("true", "kill -9 $$").contains("optimized program with signal: 9"));
        assert!(!compare_scripts("echo $$", "echo $$").unwrap().outputs_agree);
    }
}
