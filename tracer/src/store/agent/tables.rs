//! Turns a closed window into its four files. `docs/store.md` describes each column.

use std::time::SystemTime;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use foldhash::HashMap;

use super::AgentOptions;
use super::window::{Landing, Process, Window};
use crate::abi::attr::AttrFlags;
use crate::binary::{Binary, BinaryId};
use crate::model::{BranchKind, EventInfo, Mode, Source, StackKind, StopReason};
use crate::pmu::Plan;
use crate::process::Symbolizer;
use crate::profile::{Block, Edge, Site, Tally, Totals, TraceSum, Unit};
use crate::store::format::encode::Columns;
use crate::store::format::layout::{EscapedHost, WindowName};
use crate::store::format::{VERSION, values};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// A window that is ready to be written.
pub(super) struct WindowFiles {
    pub name: WindowName,
    /// In the order of [`Table::ALL`](crate::store::format::layout::Table::ALL).
    pub files: [Vec<u8>; 4],
    /// How many dropped windows it tells of.
    pub earlier_drops: u64,
}

/// What all windows of one agent have in common.
pub(super) struct Origin {
    host: String,
    escaped_host: EscapedHost,
    /// A JSON object with its keys in order, so that equal labels are equal text.
    labels: String,
    event: EventInfo,
    period: (u64, &'static str),
    depth: u64,
}

/// What all rows of one window have in common.
struct Context<'a> {
    origin: &'a Origin,
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    /// Each binary's path and ID.
    binaries: HashMap<BinaryId, (String, Option<String>)>,
}

/// A row's processes, and the rest of it.
type Row<'a, T> = (&'a Process, T);

impl Origin {
    pub(super) fn new(
        options: &AgentOptions,
        escaped_host: EscapedHost,
        plan: &Plan,
    ) -> Result<Self> {
        let rate = plan.recorded.sample_period;
        Ok(Self {
            host: options.host.clone(),
            escaped_host,
            labels: serde_json::to_string(&options.labels)?,
            event: plan.info.clone(),
            period: match (
                plan.recorded.flags.contains(AttrFlags::FREQ),
                Unit::of(&plan.info),
            ) {
                (true, _) => (NANOSECONDS_PER_SECOND / rate.max(1), values::NANOSECONDS),
                (false, Unit::Nanoseconds) => (rate, values::NANOSECONDS),
                (false, _) => (rate, values::EVENTS),
            },
            // A plan's depth is only a bound where the hardware does not say how much it holds.
            depth: match (plan.info.source, plan.info.stack) {
                (Some(Source::Hardware), StackKind::Consecutive) => 0,
                _ => plan.depth.into(),
            },
        })
    }

    pub(super) fn encode(
        &mut self,
        window: Window,
        end: SystemTime,
        earlier_drops: u64,
        symbolizer: &Symbolizer,
    ) -> Result<WindowFiles> {
        self.depth = self.depth.max(window.longest_stack as u64);
        let binaries = window.binaries.iter();
        let context = Context {
            origin: self,
            start: DateTime::<Utc>::from(window.start).trunc_subsecs(6),
            end: end.into(),
            binaries: binaries.map(|(&id, it)| (id, self.describe(it))).collect(),
        };
        let (processes, counts): (Vec<_>, Vec<_>) = window.processes.into_iter().unzip();
        let (mut edges, mut blocks, mut samples) = (Vec::new(), Vec::new(), Vec::new());
        let mut totals = window.losses;
        for (process, counts) in processes.iter().zip(counts) {
            let (profile, repeats) = counts.branches.into_profile_and_repeats(symbolizer);
            totals.merge(&profile.totals);
            edges.extend(profile.edges.into_iter().map(|it| (process, (it, false))));
            edges.extend(repeats.into_iter().map(|it| (process, (it, true))));
            blocks.extend(profile.blocks.into_iter().map(|it| (process, it)));
            let first = samples.len();
            samples.extend(counts.samples.into_iter().map(|it| (process, it)));
            samples[first..].sort_unstable_by_key(|(_, (landing, _))| landing.site);
        }
        let in_edges = edges.iter().map(|(_, (edge, _))| edge.tally.wrong_path);
        let only_wrong_path = totals.branches.wrong_path.saturating_sub(in_edges.sum());
        let others = [
            ("lost_records", totals.lost_sideband),
            ("dropped_windows", earlier_drops),
            ("only_wrong_path", only_wrong_path),
        ];
        Ok(WindowFiles {
            files: [
                context.branches(&edges)?,
                context.ranges(&blocks)?,
                context.samples(&samples)?,
                context.windows(&totals, others)?,
            ],
            name: WindowName {
                start: context.start,
                host: self.escaped_host.clone(),
            },
            earlier_drops,
        })
    }

    fn describe(&self, binary: &Binary) -> (String, Option<String>) {
        let path = match binary.is_generated() {
            // A reader must not take the file of that name on its own machine for this one.
            true => format!("[{} on {}]", binary.short_name(), self.host),
            false => binary.stored_path(),
        };
        (path, binary.stored_id())
    }
}

impl Context<'_> {
    /// The columns that every table has.
    fn columns<R>(&self) -> Columns<'_, R> {
        let (origin, mut columns) = (self.origin, Columns::new());
        let source = origin.event.source;
        columns.integer("format", |_| Some(VERSION as u64));
        columns.text("host", |_| Some(&origin.host));
        columns.time("window_start", self.start);
        columns.time("window_end", self.end);
        columns.text("labels", |_| Some(&origin.labels));
        columns.text("event", |_| Some(&origin.event.name));
        columns.text("source", move |_| source.map(Source::name));
        columns.text("stack", |_| Some(values::stack_name(origin.event.stack)));
        columns.integer("period", |_| Some(origin.period.0));
        columns.text("period_unit", |_| Some(origin.period.1));
        columns.integer("depth", move |_| source.map(|_| origin.depth));
        columns
    }

    fn process_columns<'a, T>(&'a self) -> Columns<'a, Row<'a, T>> {
        let mut columns = self.columns::<Row<T>>();
        columns.text("comm", |row| row.0.comm.as_deref());
        columns.text("cgroup", |row| row.0.cgroup.as_deref());
        columns.text("counted_in", |row| row.0.counted_in.as_deref());
        columns
    }

    /// A site's path, its binary's ID, and its offset or else its address.
    fn spell(&self, site: Site) -> (Option<&str>, Option<&str>, u64) {
        match site {
            Site::Code(binary, offset) => {
                let known = self.binaries.get(&binary);
                let (path, id) = known.map(|(path, id)| (&**path, id.as_deref())).unzip();
                (path, id.flatten(), offset.0)
            }
            Site::Unmapped(addr) => (None, None, addr.0),
            Site::Guest(addr) => (Some(values::GUEST), None, addr.0),
            Site::Hypervisor(addr) => (Some(values::HYPERVISOR), None, addr.0),
        }
    }

    fn add_site<'a, R>(
        &'a self,
        columns: &mut Columns<'a, R>,
        [path, id, offset]: [&'static str; 3],
        site: fn(&R) -> Option<Site>,
    ) {
        columns.text(path, move |row| self.spell(site(row)?).0);
        columns.text(id, move |row| self.spell(site(row)?).1);
        columns.rising(offset, move |row| Some(self.spell(site(row)?).2));
    }

    fn add_tally<R>(&self, columns: &mut Columns<R>, tally: fn(&R) -> Tally) {
        let is_hardware = self.origin.event.source == Some(Source::Hardware);
        for (index, name) in values::TALLY.into_iter().enumerate() {
            let is_known = index == 0 || is_hardware;
            columns.integer(name, move |row| {
                is_known.then(|| *values::sums_of(&mut tally(row))[index])
            });
        }
    }

    fn branches(&self, rows: &[Row<(Edge, bool)>]) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<(Edge, bool)>();
        let from = ["from_path", "from_build_id", "from_offset"];
        self.add_site(&mut columns, from, |(_, (edge, _))| Some(edge.from));
        let to = ["to_path", "to_build_id", "to_offset"];
        self.add_site(&mut columns, to, |(_, (edge, _))| Some(edge.to));
        columns.text("kind", |(_, (edge, _))| edge.kind.map(BranchKind::name));
        columns.flag("repeated", |(_, (_, is_repeat))| *is_repeat);
        self.add_tally(&mut columns, |(_, (edge, _))| edge.tally);
        columns.encode(rows)
    }

    fn ranges(&self, rows: &[Row<Block>]) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<Block>();
        let start = ["path", "build_id", "start_offset"];
        self.add_site(&mut columns, start, |(_, it)| Some(it.first().into()));
        columns.rising("end_offset", |(_, block)| Some(block.end.0));
        self.add_tally(&mut columns, |(_, block)| block.tally);
        columns.encode(rows)
    }

    fn samples(&self, rows: &[Row<(Landing, TraceSum)>]) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<(Landing, TraceSum)>();
        columns.text("thread", |(_, (it, _))| it.thread.as_deref());
        let site = ["path", "build_id", "file_offset"];
        self.add_site(&mut columns, site, |(_, (it, _))| it.site);
        columns.text("mode", |(_, (it, _))| it.mode.map(Mode::name));
        columns.flag("exact", |(_, (it, _))| it.is_exact);
        columns.flag("has_branches", |(_, (it, _))| it.has_branches);
        columns.text("stop", |(_, (it, _))| it.stop.map(StopReason::name));
        columns.text("frames", |(_, (it, _))| {
            let frames = Vec::from_iter(it.frames.iter().map(|&site| self.spell(site)));
            (!frames.is_empty()).then(|| serde_json::json!(frames).to_string())
        });
        columns.integer("count", |(_, (_, sum))| Some(sum.weight.samples));
        // A fleet's nanoseconds can overflow an engine's integers.
        columns.real("total_period", |(_, (_, sum))| sum.weight.period as f64);
        columns.integer("branches", |(_, (_, sum))| Some(sum.branches));
        columns.encode(rows)
    }

    fn windows(&self, totals: &Totals, others: [(&'static str, u64); 3]) -> Result<Vec<u8>> {
        let mut columns = self.columns::<()>();
        let own = [
            ("count", 1),
            ("samples", totals.samples()),
            ("lost", totals.lost()),
            ("throttled", totals.throttled),
        ];
        let impossible = values::IMPOSSIBLE
            .map(|(name, why)| (name, totals.impossible.get(&why).copied().unwrap_or(0)));
        for (name, sum) in own.into_iter().chain(others).chain(impossible) {
            columns.integer(name, move |_| Some(sum));
        }
        columns.encode(&[()])
    }
}
