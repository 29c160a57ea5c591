//! Lays an annotated function out as lines, for a terminal, a page or JSON.

mod arrows;
mod sheet;
mod text;

use std::io::{self, Write};

use serde::Serialize;

pub use sheet::{Detail, Line, Role, Sheet};

use super::json::write_json_lines;
use crate::analysis::annotate::{BranchFigures, Instruction, Listing};
use crate::analysis::predictability::Predictability;

/// An instruction whose `branch` has been moved out, to gain the keys of an estimate.
#[derive(Serialize)]
struct EstimatedInstruction {
    #[serde(flatten)]
    instruction: Instruction,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<EstimatedBranch>,
}

#[derive(Serialize)]
struct EstimatedBranch {
    #[serde(flatten)]
    figures: BranchFigures,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_misses: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_miss_rate: Option<f64>,
}

impl Listing {
    /// Writes one line of JSON for each instruction.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write_json_lines(out, &self.instructions)
    }

    /// Like [`Self::write_json`], with each branch's estimated misses.
    pub fn write_json_with(
        &self,
        out: &mut impl Write,
        estimates: &Predictability,
    ) -> io::Result<()> {
        let with_estimate = |mut instruction: Instruction| {
            let estimate = estimates.at(instruction.place.into());
            let branch = instruction.branch.take().map(|figures| EstimatedBranch {
                figures,
                estimated_misses: estimate.map(|it| it.estimated_misses),
                estimated_miss_rate: estimate.map(|it| it.estimated_miss_rate),
            });
            EstimatedInstruction {
                instruction,
                branch,
            }
        };
        write_json_lines(out, self.instructions.iter().cloned().map(with_estimate))
    }
}
