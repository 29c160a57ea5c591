//! Writes an annotated function as JSON Lines.

use std::io::{self, Write};

use serde::Serialize;

use super::Layout;
use crate::analysis::annotate::{BranchFigures, InlineChain, Instruction, Listing};
use crate::analysis::slow_loads::LoadFigures;
use crate::render::write_json_lines;

/// An instruction with its own line. Its `branch` has been moved out, to gain the keys of an estimate.
#[derive(Serialize)]
struct FullInstruction<'a> {
    #[serde(flatten)]
    instruction: Instruction,
    #[serde(skip_serializing_if = "Option::is_none")]
    own: Option<OwnLine<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<EstimatedBranch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load: Option<LoadFigures>,
}

/// The user's own line, where that is not the line of the instruction itself.
#[derive(Serialize)]
struct OwnLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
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
    /// Writes one line of JSON for each instruction that `layout` shows, with its estimate and
    /// its own line.
    pub(crate) fn write_json(&self, out: &mut impl Write, layout: Layout) -> io::Result<()> {
        let shown = self.instructions.iter().enumerate();
        let shown = shown.filter(|(_, it)| layout.shows(it));
        let rows = shown.map(|(index, original)| {
            let mut instruction = original.clone();
            let estimate = layout.estimates.and_then(|it| it.at(original.place.into()));
            let branch = instruction.branch.take().map(|figures| EstimatedBranch {
                figures,
                estimated_misses: estimate.map(|it| it.estimated_misses),
                estimated_miss_rate: estimate.map(|it| it.estimated_miss_rate),
            });
            let chain = InlineChain::of(&original.location).filter(|it| !it.is_innermost());
            let own = chain.map(|chain| OwnLine {
                file: chain.own().file,
                line: chain.own().line,
                source: layout.own_lines.and_then(|lines| lines.get(index)),
            });
            FullInstruction {
                instruction,
                own,
                branch,
                load: layout.load_at(original),
            }
        });
        write_json_lines(out, rows)
    }
}
