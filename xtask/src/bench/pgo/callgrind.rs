//! Exact counts of taken branches, from a run under callgrind.

use std::collections::HashMap;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// With these, callgrind writes what [`parse`] reads.
pub const OPTIONS: &str =
    "--quiet --tool=callgrind --collect-jumps=yes --dump-instr=yes --dump-line=no
    --compress-pos=no --compress-strings=no --skip-plt=no";

/// A count for each pair of source and target, as ELF virtual addresses.
pub type Edges = HashMap<(u64, u64), u64>;

/// The jumps and calls that one run took. Callgrind does not say where returns go.
#[derive(Debug, Default)]
pub struct Taken {
    /// How many instructions the whole process ran.
    pub instructions: u64,
    /// How many were taken in the whole process.
    pub total: u64,
    /// Those whose source and target are both in the program itself.
    pub within_program: Edges,
    /// How often each instruction of the program itself ran.
    pub executions: HashMap<u64, u64>,
}

impl Taken {
    /// The counts as `llvm-profgen --unsymbolized-profile` reads them, each instruction as a range.
    pub fn for_llvm(&self) -> String {
        let mut text = format!("{}\n", self.executions.len());
        text.extend(
            self.executions
                .iter()
                .map(|(at, count)| format!("{at:x}-{at:x}:{count}\n")),
        );
        text += &format!("{}\n", self.within_program.len());
        let branches = self.within_program.iter();
        text.extend(branches.map(|((from, to), count)| format!("{from:x}->{to:x}:{count}\n")));
        text
    }
}

pub fn count(sh: &Shell, program: &str, arguments: [&str; 2]) -> Result<Taken> {
    let (counts, options) = (format!("{program}.callgrind"), OPTIONS.split_whitespace());
    cmd!(
        sh,
        "valgrind {options...} --callgrind-out-file={counts} ./{program} {arguments...}"
    )
    // The signal with which Go preempts a goroutine makes callgrind fail.
    .env("GODEBUG", "asyncpreemptoff=1")
    .quiet()
    .read()?;
    parse(&sh.read_file(&counts)?, program).with_context(|| format!("cannot read {counts}"))
}

/// A branch is a line `KIND=TAKEN[/EXECUTED] TARGET`, and then a line that starts with its source.
/// The program is the object whose name starts with `program`.
pub fn parse(text: &str, program: &str) -> Option<Taken> {
    let address = |text: &str| {
        let digits = text.split(' ').next()?.trim_start_matches("0x");
        u64::from_str_radix(digits, 16).ok()
    };
    let is_program = |object: &str| {
        object
            .rsplit('/')
            .next()
            .is_some_and(|it| it.starts_with(program))
    };
    let mut taken = Taken::default();
    let (mut in_program, mut callee_in_program) = (false, None);
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        if let Some(count) = line.strip_prefix("totals: ") {
            taken.instructions = count.trim().parse().ok()?;
        }
        match line.split_once('=') {
            Some(("ob", object)) => in_program = is_program(object),
            Some(("cob", object)) => callee_in_program = Some(is_program(object)),
            Some(("jump" | "jcnd" | "calls", rest)) => {
                let (count, target) = rest.split_once(' ')?;
                let count: u64 = count.split('/').next()?.parse().ok()?;
                let (from, to) = (address(lines.next()?)?, address(target)?);
                let stays = callee_in_program.take().unwrap_or(in_program);
                // Valgrind runs `rep` as a jump to itself.
                if from != to {
                    taken.total += count;
                    if in_program && stays {
                        *taken.within_program.entry((from, to)).or_default() += count;
                    }
                }
            }
            None if in_program && line.starts_with("0x") => {
                let count: u64 = line.split(' ').nth(1)?.parse().unwrap_or(0);
                *taken.executions.entry(address(line)?).or_default() += count;
            }
            _ => {}
        }
    }
    Some(taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_what_was_taken_and_tells_the_program_from_its_libraries() {
        let text = "ob=/x/app\nfn=main\n0x10 9\njcnd=3/9 0x20 \n0x10 \njump=5 0x30 \n0x24 \n\
                    jcnd=7/8 0x30 \n0x30 \ncob=/lib/libc.so.6\ncfn=puts\ncalls=2 0x99 \n0x34 80\n\
                    cfn=leaf\ncalls=1 0x50 \n0x39 4\nob=/lib/libc.so.6\njump=2 0xa0 \n0x99 \n\
            totals: 93\n";
        let taken = parse(text, "app").unwrap();
        assert_eq!((taken.total, taken.instructions), (13, 93));
        let expected = [((0x10, 0x20), 3), ((0x24, 0x30), 5), ((0x39, 0x50), 1)];
        assert_eq!(taken.within_program, Edges::from(expected));
        assert_eq!(taken.executions, [(0x10, 9)].into());
    }
}
