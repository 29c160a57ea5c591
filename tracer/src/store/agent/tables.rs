//! Turns a closed window into its four files. `docs/store.md` describes each column.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use foldhash::{HashMap, HashSet};

use super::AgentOptions;
use super::functions::Functions;
use super::window::{Landing, Process, ProcessCounts, Window};
use crate::abi::attr::AttrFlags;
use crate::binary::{Binary, BinaryId, NameRequest};
use crate::model::{BranchKind, EventInfo, Mode, RuntimeAddr, Source, StackKind, StopReason, Unit};
use crate::pmu::Plan;
use crate::process::{Place, Symbolizer};
use crate::profile::{Block, Edge, Site, Tally, Totals, TraceSum};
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
#[derive(Clone)]
pub(super) struct Origin {
    host: String,
    escaped_host: EscapedHost,
    /// A JSON object with its keys in order, so that equal labels are equal text.
    labels: String,
    event: EventInfo,
    period: (u64, &'static str),
    depth: u64,
}

/// The rows of a window, without their names. It can be sent to another thread.
pub(super) struct ClosedWindow {
    origin: Origin,
    start: DateTime<Utc>,
    end: DateTime<Utc>,
    binaries: HashMap<BinaryId, Spelling>,
    /// Each with whether it counts repeats.
    edges: Vec<Row<(Edge, bool)>>,
    blocks: Vec<Row<Block>>,
    samples: Vec<Row<(Landing, TraceSum)>>,
    totals: Totals,
    /// How many dropped windows it tells of.
    pub earlier_drops: u64,
}

/// What rows call a binary.
struct Spelling {
    path: String,
    id: Option<String>,
    is_generated: bool,
}

/// A row's processes, and the rest of it.
type Row<T> = (Arc<Process>, T);

/// The readers of a store are not to learn where the kernel keeps its code. So a bare address in the
/// kernel is moved by a secret distance, which still tells it from the others.
fn disguised(offset: u64) -> u64 {
    const KERNEL_HALF: u64 = 0xffff << 48;
    static SECRET: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    match RuntimeAddr(offset).in_kernel_half() {
        true => offset.wrapping_add(*SECRET) | KERNEL_HALF,
        false => offset,
    }
}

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

    /// Returns the window's rows, and the requests for the names that they need.
    pub(super) fn close(
        &mut self,
        window: Window,
        end: SystemTime,
        earlier_drops: u64,
        symbolizer: &Symbolizer,
    ) -> (ClosedWindow, Vec<NameRequest>) {
        self.depth = self.depth.max(window.longest_stack as u64);
        let binaries = window.binaries.iter();
        let mut closed = ClosedWindow {
            origin: self.clone(),
            start: DateTime::<Utc>::from(window.start).trunc_subsecs(6),
            end: end.into(),
            binaries: binaries.map(|(&id, it)| (id, self.describe(it))).collect(),
            edges: Vec::new(),
            blocks: Vec::new(),
            samples: Vec::new(),
            totals: window.losses,
            earlier_drops,
        };
        for (process, counts) in window.processes {
            closed.add(&process.into(), counts, symbolizer);
        }
        let mut offsets = HashMap::<_, HashSet<_>>::default();
        for Place { binary, offset } in closed.sites().filter_map(Site::place) {
            offsets.entry(binary).or_default().insert(offset);
        }
        let requests = window.binaries.iter().filter_map(|(id, binary)| {
            Some(binary.request_names(Vec::from_iter(offsets.remove(id)?)))
        });
        (closed, requests.collect())
    }

    fn describe(&self, binary: &Binary) -> Spelling {
        let path = match binary.is_generated() {
            // A reader must not take the file of that name on its own machine for this one.
            true => format!("[{} on {}]", binary.short_name(), self.host),
            false => binary.stored_path(),
        };
        Spelling {
            path,
            id: binary.stored_id(),
            is_generated: binary.is_generated(),
        }
    }
}

impl ClosedWindow {
    fn add(&mut self, process: &Arc<Process>, counts: ProcessCounts, symbolizer: &Symbolizer) {
        fn rows<T>(
            process: &Arc<Process>,
            all: impl IntoIterator<Item = T>,
        ) -> impl Iterator<Item = Row<T>> {
            all.into_iter().map(|it| (process.clone(), it))
        }
        let (profile, repeats) = counts.branches.into_profile_and_repeats(symbolizer);
        self.totals.merge(&profile.totals);
        let edges = profile.edges.into_iter().map(|it| (it, false));
        let repeats = repeats.into_iter().map(|it| (it, true));
        self.edges.extend(rows(process, edges.chain(repeats)));
        self.blocks.extend(rows(process, profile.blocks));
        let first = self.samples.len();
        self.samples.extend(rows(process, counts.samples));
        self.samples[first..].sort_unstable_by_key(|(_, (landing, _))| landing.site);
    }

    fn sites(&self) -> impl Iterator<Item = Site> {
        let edges = self.edges.iter().flat_map(|(_, (it, _))| [it.from, it.to]);
        let blocks = self.blocks.iter().map(|(_, it)| it.first().into());
        let samples = self.samples.iter().flat_map(|(_, (it, _))| it.sites());
        edges.chain(blocks).chain(samples.flatten())
    }

    pub(super) fn encode(&self, functions: &Functions) -> Result<WindowFiles> {
        Ok(WindowFiles {
            files: [
                self.branches(functions)?,
                self.ranges(functions)?,
                self.samples(functions)?,
                self.windows()?,
            ],
            name: WindowName {
                start: self.start,
                host: self.origin.escaped_host.clone(),
            },
            earlier_drops: self.earlier_drops,
        })
    }

    /// The columns that every table has.
    fn columns<R>(&self) -> Columns<'_, R> {
        let (origin, mut columns) = (&self.origin, Columns::new());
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

    fn process_columns<T>(&self) -> Columns<'_, Row<T>> {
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
                let (path, id) = known.map(|it| (&*it.path, it.id.as_deref())).unzip();
                (path, id.flatten(), disguised(offset.0))
            }
            Site::Unmapped(addr) => (None, None, disguised(addr.0)),
            Site::Guest(addr) => (Some(values::GUEST), None, addr.0),
            Site::Hypervisor(addr) => (Some(values::HYPERVISOR), None, addr.0),
        }
    }

    fn add_site<'a, R>(
        &'a self,
        columns: &mut Columns<'a, R>,
        [path, id, offset, function]: [&'static str; 4],
        functions: &'a Functions,
        site: fn(&R) -> Option<Site>,
    ) {
        columns.text(path, move |row| self.spell(site(row)?).0);
        columns.text(id, move |row| self.spell(site(row)?).1);
        columns.rising(offset, move |row| Some(self.spell(site(row)?).2));
        columns.text(function, move |row| Some(&*functions.at(site(row)?)?.name));
    }

    /// No stored file names generated code, so a row has all that a reader needs of its functions.
    fn jit_functions(
        &self,
        sites: impl IntoIterator<Item = Option<Site>>,
        functions: &Functions,
    ) -> Option<String> {
        let describe = |site: Option<Site>| {
            let binary = self.binaries.get(&site?.place()?.binary)?;
            let function = functions.at(site.filter(|_| binary.is_generated)?)?;
            let (start, end) = (function.range.start.0, function.range.end.0);
            Some((start, end - start, &function.name))
        };
        json_unless_all_null(sites.into_iter().map(describe))
    }

    fn add_tally<R>(&self, columns: &mut Columns<R>, tally: fn(&R) -> Tally) {
        let is_hardware = self.origin.event.source == Some(Source::Hardware);
        for (index, name) in values::TALLY.into_iter().enumerate() {
            let is_known = index == 0 || is_hardware;
            columns.integer(name, move |row| {
                is_known.then(|| *values::sums_of(&mut tally(row))[index])
            });
        }
        columns.real(values::ESTIMATED, move |row| tally(row).estimated.get());
    }

    fn branches(&self, functions: &Functions) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<(Edge, bool)>();
        let from = ["from_path", "from_build_id", "from_offset", "from_function"];
        self.add_site(&mut columns, from, functions, |(_, (edge, _))| {
            Some(edge.from)
        });
        let to = ["to_path", "to_build_id", "to_offset", "to_function"];
        self.add_site(&mut columns, to, functions, |(_, (edge, _))| Some(edge.to));
        columns.text("jit_functions", |(_, (edge, _))| {
            self.jit_functions([Some(edge.from), Some(edge.to)], functions)
        });
        columns.text("kind", |(_, (edge, _))| edge.kind.map(BranchKind::name));
        columns.flag("repeated", |(_, (_, is_repeat))| *is_repeat);
        self.add_tally(&mut columns, |(_, (edge, _))| edge.tally);
        columns.encode(&self.edges)
    }

    fn ranges(&self, functions: &Functions) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<Block>();
        let start = ["path", "build_id", "start_offset", "function"];
        self.add_site(&mut columns, start, functions, |(_, it)| {
            Some(it.first().into())
        });
        columns.rising("end_offset", |(_, block)| Some(block.end.0));
        columns.text("jit_functions", |(_, block)| {
            self.jit_functions([Some(block.first().into())], functions)
        });
        self.add_tally(&mut columns, |(_, block)| block.tally);
        columns.encode(&self.blocks)
    }

    fn samples(&self, functions: &Functions) -> Result<Vec<u8>> {
        let mut columns = self.process_columns::<(Landing, TraceSum)>();
        columns.text("thread", |(_, (it, _))| it.thread.as_deref());
        let site = ["path", "build_id", "file_offset", "function"];
        self.add_site(&mut columns, site, functions, |(_, (it, _))| it.site);
        columns.text("mode", |(_, (it, _))| it.mode.map(Mode::name));
        columns.flag("exact", |(_, (it, _))| it.is_exact);
        columns.flag("has_branches", |(_, (it, _))| it.has_branches);
        columns.text("stop", |(_, (it, _))| it.stop.map(StopReason::name));
        columns.text("frames", |(_, (it, _))| {
            let frames = Vec::from_iter(it.frames.iter().map(|&site| self.spell(site)));
            (!frames.is_empty()).then(|| serde_json::json!(frames).to_string())
        });
        columns.text("frame_functions", |(_, (it, _))| {
            let names = it.frames.iter().map(|&it| Some(&functions.at(it)?.name));
            json_unless_all_null(names)
        });
        columns.text("jit_functions", |(_, (it, _))| {
            self.jit_functions(it.sites(), functions)
        });
        columns.integer("count", |(_, (_, sum))| Some(sum.weight.samples));
        // A fleet's nanoseconds can overflow an engine's integers.
        columns.real("total_period", |(_, (_, sum))| {
            Some(sum.weight.period as f64)
        });
        columns.integer("branches", |(_, (_, sum))| Some(sum.branches));
        columns.encode(&self.samples)
    }

    fn windows(&self) -> Result<Vec<u8>> {
        let (mut columns, totals) = (self.columns::<()>(), &self.totals);
        let in_edges = self
            .edges
            .iter()
            .map(|(_, (edge, _))| edge.tally.wrong_path);
        let only_wrong_path = totals.branches.wrong_path.saturating_sub(in_edges.sum());
        let own = [
            ("count", 1),
            ("samples", totals.samples()),
            ("lost", totals.lost()),
            ("throttled", totals.throttled),
            ("lost_records", totals.lost_sideband),
            ("dropped_windows", self.earlier_drops),
            ("only_wrong_path", only_wrong_path),
        ];
        let impossible = values::IMPOSSIBLE
            .map(|(name, why)| (name, totals.impossible.get(&why).copied().unwrap_or(0)));
        for (name, sum) in own.into_iter().chain(impossible) {
            columns.integer(name, move |_| Some(sum));
        }
        columns.encode(&[()])
    }
}

fn json_unless_all_null<T: serde::Serialize>(
    items: impl Iterator<Item = Option<T>>,
) -> Option<String> {
    let items = Vec::from_iter(items);
    let has_any = items.iter().any(Option::is_some);
    has_any.then(|| serde_json::to_string(&items).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_kernel_addresses_are_hidden_but_stay_apart() {
        let address = 0xffff_ffff_8100_0000;
        assert_ne!(disguised(address), address);
        assert_ne!(disguised(address), disguised(address + 1));
        assert!(RuntimeAddr(disguised(address)).in_kernel_half());
        assert_eq!(disguised(0x7fff_0000_1000), 0x7fff_0000_1000);
    }
}
