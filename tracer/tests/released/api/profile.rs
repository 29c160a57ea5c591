//! `tracer::profile` as it was released.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::iter::Sum;
use std::ops::AddAssign;
use std::rc::Rc;
use std::sync::Arc;

use tracer::model::{BranchKind, Event, EventInfo, FileOffset, Mode, RuntimeAddr};
use tracer::profile::{
    Aggregator, Block, CounterSum, Coverage, Edge, EventTotal, Hit, Impossible, Profile, Site,
    Stack, Tally, Totals, TypeProfile, Weight,
};
use tracer::symbols::types::{Access, Unknown};
use tracer::symbols::{BinaryId, Place, Symbolizer};

fn aggregator() {
    implements!(Aggregator: Debug, Default);
    let _: fn() -> Aggregator = Aggregator::with_stacks;
    let _: fn() -> Aggregator = Aggregator::for_branches;
    let _: fn(&mut Aggregator, &Event, &Symbolizer) = Aggregator::add;
    let _: fn(&Aggregator, &Symbolizer) -> Profile = Aggregator::profile;
    let _: fn(Aggregator, &Symbolizer) -> Profile = Aggregator::into_profile;
    let _: fn(&mut Aggregator, usize, &Symbolizer) = Aggregator::trim;
}

fn block() {
    all_fields!(Block {
        binary: BinaryId,
        start: FileOffset,
        end: FileOffset,
        tally: Tally,
        counters: Vec<CounterSum>,
    });
    implements!(Block: Clone, Debug, Send, Sync);
    let _: fn(&Block) -> Place = Block::first;
    let _: fn(&Block) -> Place = Block::last;
}

fn counter_sum() {
    all_fields!(CounterSum {
        counter: usize,
        runs: u64,
        total: u64,
        saturated: u64,
    });
    implements!(CounterSum: Clone, Copy, Debug, PartialEq, Eq, Send, Sync);
}

fn coverage() {
    implements!(Coverage: Debug, Send, Sync);
    let _: fn(&[Block]) -> Coverage = Coverage::new;
    let _: fn(&Coverage, Place) -> u64 = Coverage::executions;
    let _: fn(&Coverage, Place) -> Option<f64> = Coverage::taken_rate;
}

fn edge() {
    all_fields!(Edge {
        from: Site,
        to: Site,
        kind: Option<BranchKind>,
        tally: Tally,
    });
    implements!(Edge: Clone, Debug, Send, Sync);
}

fn event_total() {
    all_fields!(EventTotal {
        info: Arc<EventInfo>,
        weight: Weight,
    });
    implements!(EventTotal: Clone, Debug, Send, Sync);
}

fn hit() {
    all_fields!(Hit {
        site: Site,
        event: usize,
        mode: Option<Mode>,
        exact: bool,
        weight: Weight,
    });
    implements!(Hit: Clone, Copy, Debug, Send, Sync);
}

fn impossible() {
    all_variants!(Impossible {
        Unmapped,
        SpansBinaries,
        Backwards,
        TooLong,
        SpansFunctions,
        PassesJump,
    });
    implements!(Impossible: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Send, Sync);
    const fn name(this: Impossible) -> &'static str {
        Impossible::name(this)
    }
    const fn describe(this: Impossible) -> &'static str {
        Impossible::describe(this)
    }
}

fn profile() {
    all_fields!(Profile {
        edges: Vec<Edge>,
        blocks: Vec<Block>,
        hits: Vec<Hit>,
        stacks: Vec<Stack>,
        totals: Totals,
    });
    implements!(Profile: Clone, Debug, Default);
    let _: fn(&Profile, Place, FileOffset) -> &[Edge] = Profile::edges_from;
    let _: fn(&Profile, Place, FileOffset) -> &[Block] = Profile::blocks_from;
    let _: fn(&Profile, Place, FileOffset) -> &[Hit] = Profile::hits_from;
}

fn site() {
    all_variants!(Site {
        Code(BinaryId, FileOffset),
        Unmapped(RuntimeAddr),
        Guest(RuntimeAddr),
        Hypervisor(RuntimeAddr),
    });
    implements!(Site:
        Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, From<Place>, Send, Sync,
    );
    let _: fn(Site) -> Option<Place> = Site::place;
    let _: fn(Site, &Symbolizer) -> Site = Site::function;
}

fn stack() {
    all_fields!(Stack {
        comm: Option<Rc<str>>,
        event: usize,
        frames: Rc<[Site]>,
        weight: Weight,
    });
    implements!(Stack: Clone, Debug);
}

fn tally() {
    all_fields!(Tally {
        count: u64,
        predicted: u64,
        mispredicted: u64,
        timed: u64,
        cycles: u64,
        in_transaction: u64,
        aborts: u64,
        speculative: u64,
        non_speculative: u64,
        wrong_path: u64,
    });
    implements!(Tally: Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, Sum, Send, Sync);
    let _: fn(&Tally) -> Option<f64> = Tally::mispredict_rate;
    let _: fn(&Tally) -> Option<f64> = Tally::mean_cycles;
}

fn totals() {
    all_fields!(Totals {
        events: Vec<EventTotal>,
        counters: Vec<String>,
        branches: Tally,
        filtered_stacks: u64,
        call_stack_mode: u64,
        with_call_stack: u64,
        impossible: BTreeMap<Impossible, u64>,
        lost_samples: u64,
        lost_records: u64,
        throttled: u64,
    });
    implements!(Totals: Clone, Debug, Default, Send, Sync);
    let _: fn(&Totals) -> u64 = Totals::samples;
    let _: fn(&Totals) -> u64 = Totals::lost;
}

fn type_profile() {
    all_fields!(TypeProfile {
        touched: BTreeMap<(usize, Access), Weight>,
        unknown: BTreeMap<Unknown, u64>,
        precise: u64,
        imprecise: u64,
    });
    implements!(TypeProfile: Clone, Debug, Default, Send, Sync);
    let _: fn(&Profile, &Symbolizer) -> TypeProfile = TypeProfile::new;
}

fn weight() {
    all_fields!(Weight {
        samples: u64,
        period: u64,
    });
    implements!(Weight: Clone, Copy, Debug, Default, PartialEq, Eq, AddAssign, Send, Sync);
}
