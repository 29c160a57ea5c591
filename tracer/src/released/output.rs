//! The released paths of what is now in [`crate::analysis`], [`crate::export`] and
//! [`crate::render`].

pub use crate::render::{html, pane, top};

/// Now [`crate::analysis::annotate`] and [`crate::render::listing`].
pub mod annotate {
    pub use crate::analysis::annotate::{
        Annotator, BasicBlock, BranchFigures, Candidate, Flow, FlowKind, Found, Function,
        Instruction, Listing, Ranked, Run, Sources, caveat, find,
    };
    pub use crate::released::functions::Functions;
    pub use crate::render::listing::{Detail, Line, Role, Sheet};
    pub use crate::render::ranking_table;
}

/// Now [`crate::export`] and [`crate::analysis::StackNamer`].
pub mod export {
    pub use crate::analysis::StackNamer as Namer;
    pub use crate::export::{
        BinaryCounts as Counts, Choice, GivenBinary as Wanted, autofdo, bolt, choose, folded, pprof,
    };
}

/// Now [`crate::analysis::report`] and [`crate::render`].
pub mod report {
    pub use crate::analysis::report::{
        Counter, End, Options, Report, Row, Sort, Summary, Target, TypeRow, TypeSummary, View,
    };
    pub use crate::render::{Align, Column, Table};
}

/// Now [`crate::render::samples`].
pub mod samples {
    pub use crate::analysis::{Hex, Inlined, Location};
    pub use crate::render::samples::{Printer, Style};
    pub use crate::render::write_json;
    pub use crate::session::Counts;
}
