//! `tracer::output::annotate` as it was released.

use std::fmt::Debug;
use std::hash::Hash;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;
use tracer::model::{BranchKind, FileOffset};
use tracer::output::annotate::{
    Annotator, BasicBlock, BranchFigures, Candidate, Detail, Flow, FlowKind, Found, Function,
    Functions, Instruction, Line, Listing, Ranked, Role, Run, Sheet, Sources, caveat, find,
    ranking_table,
};
use tracer::output::report::{End, Sort, Table, Target};
use tracer::output::samples::{Hex, Location};
use tracer::profile::{Profile, Site, Tally};
use tracer::symbols::types::Access;
use tracer::symbols::{Place, Symbolizer};

fn free_functions() {
    let _: fn(&Profile) -> Option<&'static str> = caveat;
    let _: fn(&Profile, &Symbolizer, &str, Option<&str>) -> Found = find;
    let _: fn(&[Ranked], &Profile, &Symbolizer) -> Table = ranking_table;
}

fn annotator() {
    let _: fn(Sources) -> Annotator = Annotator::new;
    let _: fn(&mut Annotator) = Annotator::forget_types;
    let _: fn(&mut Annotator, &Profile, &Symbolizer, Function) -> anyhow::Result<Listing> =
        Annotator::listing;
}

fn basic_block() {
    all_fields!(BasicBlock {
        instructions: Range<usize>,
        samples: u64,
    });
    implements!(BasicBlock: Clone, Debug, Send, Sync);
}

fn branch_figures() {
    all_fields!(BranchFigures {
        kind: BranchKind,
        to: Option<End>,
        taken: Option<u64>,
        taken_rate: Option<f64>,
        mispredicts: Option<u64>,
        mispredict_rate: Option<f64>,
        cycles: Option<u64>,
        mean_cycles: Option<f64>,
        runs: Vec<Run>,
        targets: Vec<Target>,
    });
    implements!(BranchFigures: Clone, Debug, Serialize, Send, Sync);
}

fn candidate() {
    all_fields!(Candidate {
        function: Function,
        name: String,
        address: String,
        branches: u64,
        samples: u64,
    });
    implements!(Candidate: Clone, Debug, Send, Sync);
    let _: fn(&Candidate) -> bool = Candidate::ran;
}

fn detail() {
    all_variants!(Detail { All, Hot });
    implements!(Detail: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn flow() {
    all_fields!(Flow {
        from: usize,
        to: usize,
        kind: FlowKind,
        count: Option<u64>,
    });
    implements!(Flow: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn flow_kind() {
    all_variants!(FlowKind {
        Taken,
        FallThrough,
        AfterCall,
    });
    implements!(FlowKind: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn found() {
    all_variants!(Found {
        Exact(Vec<Candidate>),
        Partial(Vec<Candidate>),
    });
    implements!(Found: Debug, Send, Sync);
}

fn function() {
    all_fields!(Function {
        start: Place,
        end: FileOffset,
    });
    implements!(Function: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync);
    let _: fn(&Function, Place) -> bool = Function::contains;
    let _: fn(&Function, &Profile) -> (u64, u64) = Function::activity;
}

fn functions() {
    implements!(Functions: Debug, Default, Send, Sync);
    let _: fn(&mut Functions, &Symbolizer, Place) -> Option<Function> = Functions::at;
    let _: fn(&mut Functions, &Symbolizer, Site) -> Site = Functions::start_of;
    let _: fn(&mut Functions, &Profile, &Symbolizer, Sort) -> Vec<Ranked> = Functions::rank;
}

fn instruction() {
    all_fields!(Instruction {
        place: Place,
        location: Location,
        bytes: String,
        text: String,
        source: Option<String>,
        block: usize,
        count: Option<u64>,
        samples: u64,
        heat: f64,
        data: Option<Access>,
        branch: Option<BranchFigures>,
    });
    implements!(Instruction: Clone, Debug, Serialize, Send, Sync);
    let _: fn(&Instruction) -> u64 = Instruction::address;
    let _: fn(&Instruction) -> bool = Instruction::ran;
}

fn line() {
    all_fields!(Line {
        spans: Vec<(Role, String)>,
        instruction: Option<usize>,
        block: Option<usize>,
    });
    implements!(Line: Clone, Debug, Send, Sync);
}

fn listing() {
    all_fields!(Listing {
        function: Function,
        name: Location,
        instructions: Vec<Instruction>,
        blocks: Vec<BasicBlock>,
        flows: Vec<Flow>,
        branches: (u64, u64),
        samples: (u64, u64),
    });
    implements!(Listing: Clone, Debug, Send, Sync);
    let _: fn(&Listing, Place) -> Option<usize> = Listing::index_of;
    let _: fn(&Listing) -> usize = Listing::hottest;
    let _: fn(&Listing) -> String = Listing::shares;
    fn write_json(this: &Listing, out: &mut impl io::Write) -> io::Result<()> {
        Listing::write_json(this, out)
    }
    fn write_text(
        this: &Listing,
        out: &mut impl io::Write,
        detail: Detail,
        colour: bool,
    ) -> io::Result<()> {
        Listing::write_text(this, out, detail, colour)
    }
}

fn ranked() {
    all_fields!(Ranked {
        site: Site,
        branches: Tally,
        samples: u64,
    });
    implements!(Ranked: Clone, Copy, Debug, Send, Sync);
}

fn role() {
    all_variants!(Role {
        Hot,
        Warm,
        Plain,
        Faint,
        Arrow,
        Name,
        Source,
        Type,
    });
    implements!(Role: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn run() {
    all_fields!(Run {
        start: Hex,
        count: u64,
        mean_cycles: Option<f64>,
    });
    implements!(Run: Clone, Copy, Debug, Serialize, Send, Sync);
}

fn sheet() {
    all_fields!(Sheet {
        heading: String,
        lines: Vec<Line>,
    });
    implements!(Sheet: Clone, Debug, Send, Sync);
    let _: fn(&Listing, Detail) -> Sheet = Sheet::new;
    let _: fn(&Sheet, usize) -> usize = Sheet::line_of;
}

fn sources() {
    implements!(Sources: Debug, Default, Send, Sync);
    let _: fn(Option<PathBuf>) -> Sources = Sources::new;
    let _: fn() -> Sources = Sources::none;
    let _: for<'s> fn(&'s mut Sources, &str, u32) -> Option<&'s str> = Sources::line;
}
