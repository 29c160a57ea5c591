//! The model of an annotated function. The fields of an [`Instruction`] are the keys of its JSON,
//! and what is not known is left out.

use std::cmp::Reverse;
use std::ops::Range;

use serde::{Serialize, Serializer};

use super::Function;
use crate::analysis::report::{End, Target};
use crate::analysis::{Hex, Location};
use crate::datatypes::Access;
use crate::model::{BranchKind, Quantity};
use crate::process::Place;
use crate::profile::Profile;

/// A function's instructions and basic blocks, and how control passed between those.
#[derive(Clone, Debug)]
pub(crate) struct Listing {
    /// Where it is.
    pub function: Function,
    /// Its start, described.
    pub name: Location,
    /// In order of address. There is at least one.
    pub instructions: Vec<Instruction>,
    /// In order of address. Each instruction is in one.
    pub blocks: Vec<BasicBlock>,
    /// The ways from block to block.
    pub flows: Vec<Flow>,
    /// The branches that were taken from it, and those of the whole profile.
    pub branches: (u64, u64),
    /// The samples that landed in it, and those of the whole profile.
    pub samples: (u64, u64),
}

/// One instruction, and what the profile knows of it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Instruction {
    /// Where it is in its binary.
    #[serde(skip)]
    pub place: Place,
    /// That place described, with its source position.
    #[serde(flatten)]
    pub location: Location,
    /// Its encoding, in hex.
    pub bytes: String,
    /// Its assembly.
    pub text: String,
    /// The text of its source line. Untrusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The number of its basic block, from 0.
    pub block: usize,
    /// How often it ran between two recorded branches, if the profile has such ranges at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The samples that landed on it.
    pub samples: u64,
    /// Its count as a share of the highest in the function. Without counts, samples are used.
    pub heat: f64,
    /// The data that it loads or stores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Access>,
    /// In the kernel, how the recorded branches show that the running code differs from the file here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patched: Option<String>,
    /// What it does, if it is a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<BranchFigures>,
}

/// A branch instruction's figures.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct BranchFigures {
    /// Its kind, by the instruction.
    #[serde(serialize_with = "kind_name")]
    pub kind: BranchKind,
    /// Where a direct branch leads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<End>,
    /// How often it was recorded as taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken: Option<u64>,
    /// How often a conditional was taken, out of the times that it ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_rate: Option<f64>,
    /// How often it was mispredicted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredicts: Option<u64>,
    /// The share of mispredictions among the executions whose prediction was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mispredict_rate: Option<f64>,
    /// The cycles of all the runs that it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles: Option<u64>,
    /// Their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cycles: Option<f64>,
    /// The straight runs that it ended, in order of start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Run>,
    /// Where an indirect branch or a return went, most often first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<Target>,
}

/// A straight run from one branch's target to the next taken branch: what hardware times.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Run {
    /// The address of its first instruction.
    pub start: Hex,
    /// How often it ran.
    pub count: u64,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_cycles: Option<f64>,
}

/// Instructions that are entered only at the first, and left only at the last.
#[derive(Clone, Debug)]
pub(crate) struct BasicBlock {
    /// Indices into [`Listing::instructions`].
    pub instructions: Range<usize>,
    /// The samples that landed in it.
    pub samples: u64,
}

/// An edge of the control-flow graph: from the end of a basic block to the start of one in the same
/// function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flow {
    /// An index into [`Listing::blocks`].
    pub from: usize,
    /// The index of the block that it leads to, which may be the same one.
    pub to: usize,
    /// How control gets there.
    pub kind: FlowKind,
    /// How often it did, if the profile can tell.
    pub count: Option<u64>,
}

/// How control gets from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FlowKind {
    /// By a jump.
    Taken,
    /// By falling through.
    FallThrough,
    /// By the return from a call.
    AfterCall,
}

/// What the listings of this profile lack, if anything.
pub(crate) fn caveat(profile: &Profile) -> Option<&'static str> {
    if profile.edges.is_empty() {
        Some("no branches were recorded, so this shows only where the samples landed")
    } else if profile.totals.filtered_stacks != 0 {
        Some("filtered branch stacks give no block counts or taken rates")
    } else {
        None
    }
}

fn kind_name<S: Serializer>(kind: &BranchKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

impl Instruction {
    /// The address that objdump shows.
    pub(crate) fn address(&self) -> u64 {
        self.location.vaddr.map_or(self.place.offset.0, |it| it.0)
    }

    /// Whether the profile has any sign that it ran.
    pub(crate) fn ran(&self) -> bool {
        let taken = self.branch.as_ref().and_then(|branch| branch.taken);
        self.samples != 0 || self.count > Some(0) || taken > Some(0)
    }
}

impl Listing {
    /// The index of the instruction that holds `place`.
    pub(crate) fn index_of(&self, place: Place) -> Option<usize> {
        let after = self.instructions.partition_point(|it| it.place <= place);
        self.function.contains(place).then(|| after - 1)
    }

    /// The index of the instruction with the most heat, and among those the most samples.
    pub(crate) fn hottest(&self) -> usize {
        let heat = |index: &usize| {
            let it = &self.instructions[*index];
            Reverse((it.heat.to_bits(), it.samples))
        };
        (0..self.instructions.len()).min_by_key(heat).unwrap_or(0)
    }

    /// Its part of the profile in words, as `12.5% of 800 branches, 9.0% of 25 samples`.
    pub(crate) fn shares(&self) -> String {
        let share = |((part, whole), unit): ((u64, u64), &str)| {
            let percent = 100.0 * part as f64 / whole as f64;
            (whole != 0).then(|| format!("{percent:.1}% of {}", Quantity(whole, unit)))
        };
        let parts = [(self.branches, "branch"), (self.samples, "sample")];
        Vec::from_iter(parts.into_iter().filter_map(share)).join(", ")
    }

    pub(super) fn set_heat(&mut self) {
        let measures: [fn(&Instruction) -> u64; 3] = [
            |it| it.count.unwrap_or(0),
            |it| it.branch.as_ref().and_then(|it| it.taken).unwrap_or(0),
            |it| it.samples,
        ];
        for measure in measures {
            if let Some(most @ 1..) = self.instructions.iter().map(measure).max() {
                for instruction in &mut self.instructions {
                    instruction.heat = measure(instruction) as f64 / most as f64;
                }
                return;
            }
        }
    }
}
