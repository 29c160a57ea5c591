//! Runs agents and mergers on one store through random faults, and checks it against a model.
//!
//! The agents' own code does the writing, sending and removing, on clocks that are made up. Between
//! any two of its operations it can fail, crash, or be overtaken by another agent. Half of the agents
//! go through a spool, for which the store's folder stands in as the bucket.

mod merger;
mod model;

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::DateTime;
use fastrand::Rng;

use super::destination::{BinaryFile, Destination};
use super::holds::Hold;
use super::lease::{Clocks, Terms};
use super::retention::Retention;
use super::spool::{Delivery, Spool};
use super::worker::Shared;
use crate::store::Store;
use crate::store::format::layout::{EscapedHost, WindowName};
use crate::store::location::{Folder, interruptions};
use merger::Merger;
use model::{BINARY_FILES, Model, Written};

const HOSTS: usize = 3;
const AGENTS: usize = 2 * HOSTS;
const WINDOW: u64 = 10;
/// The seconds for which each agent keeps its windows. The last one seldom runs.
const KEEPS: [Option<u64>; AGENTS] = [Some(30), Some(30), Some(50), Some(20), Some(400), None];
const YEAR: i64 = 365 * 24 * 3600;
const SOME_DAY: i64 = 1_800_000_000;

/// Times are in seconds since the start of the simulation.
#[derive(Clone, Copy, Default)]
struct Host {
    boots: u64,
    booted: u64,
    /// How wrong its time of day is.
    skew: i64,
}

struct World {
    folder: tempfile::TempDir,
    store: Folder,
    random: RefCell<Rng>,
    time: Cell<u64>,
    hosts: [Cell<Host>; HOSTS],
    /// An agent's own is borrowed while it acts, and is `None` until it starts again.
    agents: [RefCell<Option<Destination>>; AGENTS],
    has_faults: Cell<bool>,
    shared: Shared,
    model: RefCell<Model>,
}

impl World {
    fn new(seed: u64) -> Rc<Self> {
        // Syncing a disk would take most of the time.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
        let folder = folder.unwrap();
        let store = Folder::new(&folder.path().join("store"));
        Rc::new(Self {
            model: Model::new(&store, seed).into(),
            folder,
            store,
            random: Rng::with_seed(seed).into(),
            time: Cell::new(0),
            hosts: Default::default(),
            agents: Default::default(),
            has_faults: Cell::new(true),
            shared: Shared::new(mpsc::channel().0, None),
        })
    }

    fn below(&self, bound: usize) -> usize {
        self.random.borrow_mut().usize(..bound)
    }

    fn pass(&self, seconds: usize) {
        self.time.set(self.time.get() + seconds as u64);
    }

    fn clocks(&self, agent: usize) -> Clocks {
        let (host, time) = (self.hosts[agent % HOSTS].get(), self.time.get());
        Clocks {
            boot: format!("{:x}", host.boots),
            uptime: time - host.booted,
            since_1970: (SOME_DAY + time as i64 + host.skew) as u64,
        }
    }

    fn terms(agent: usize) -> Option<Terms> {
        Some(Terms {
            host: host_name(agent),
            keep: Duration::from_secs(KEEPS[agent]?),
            window: Duration::from_secs(WINDOW),
        })
    }

    fn step(self: &Rc<Self>) {
        let index = self.below(HOSTS);
        let mut host = self.hosts[index].get();
        match self.below(40) {
            0 => host.skew = (self.below(3) as i64 - 1) * YEAR,
            1 => {
                self.pass(self.below(20));
                (host.boots, host.booted) = (host.boots + 1, self.time.get());
                drop([index, index + HOSTS].map(|agent| self.agents[agent].take()));
            }
            2 => drop(self.agents[self.below(AGENTS)].take()),
            3..10 => self.pass(self.below(40)),
            _ => self.act_at_random(true),
        }
        self.hosts[index].set(host);
    }

    /// Only an act that interrupts no other takes time.
    fn act_at_random(self: &Rc<Self>, takes_time: bool) {
        let agent = self.below(AGENTS);
        match self.below(5) {
            0 | 1 if KEEPS[agent].is_some() || self.below(8) == 0 => {
                self.act(agent, |it| self.capture(agent, it, takes_time));
            }
            2 => self.act(agent, |it| self.send(agent, it)),
            _ => self.act(agent, |_| self.expire(agent)),
        }
    }

    /// Starts the agent if need be, and has it work among faults. A busy agent does nothing.
    fn act(self: &Rc<Self>, agent: usize, work: impl FnOnce(&Destination) -> Result<()>) {
        let Ok(mut running) = self.agents[agent].try_borrow_mut() else {
            return;
        };
        let has_crashed = Rc::new(Cell::new(false));
        let (world, crashed) = (self.clone(), has_crashed.clone());
        let fault = move || {
            match world.below(120) {
                _ if crashed.get() => bail!("crashed"),
                _ if !world.has_faults.get() => {}
                0 => crashed.set(true),
                1 => bail!("failed"),
                2..14 => world.act_at_random(false),
                _ => {}
            }
            Ok(())
        };
        let outcome = interruptions::with(fault, || match &mut *running {
            Some(destination) => work(destination),
            stopped => work(stopped.insert(self.start(agent)?)),
        });
        if let Err(error) = outcome {
            let cause = error.root_cause().to_string();
            assert!(["crashed", "failed"].contains(&&*cause), "{error:#}");
        }
        running.take_if(|_| has_crashed.get());
    }

    fn start(&self, agent: usize) -> Result<Destination> {
        let in_folder = Destination::folder(&self.store)?;
        let (spools, bucket) = (self.folder.path(), format!("spool{}", agent % HOSTS));
        Ok(match agent {
            1 | 2 | 4 => Destination::Spool(Spool::open(spools, &bucket, u64::MAX, &self.shared)?),
            _ => in_folder,
        })
    }

    fn capture(&self, agent: usize, destination: &Destination, takes_time: bool) -> Result<()> {
        let (terms, opened) = (Self::terms(agent), self.clocks(agent));
        let hold = terms.as_ref().map(|it| Hold::Until(it.for_binary(&opened)));
        // New binaries keep coming. The worst one to run is one that is being removed just now.
        let recent = format!("b{}", self.time.get() as usize / 100 + self.below(4));
        let binary = self.model.borrow().without_holds().unwrap_or(recent);
        let files = BINARY_FILES.map(|name| BinaryFile {
            name,
            size: 1,
            fill: Box::new(|file| Ok(write!(file, "{binary}")?)),
        });
        let mut room = destination.room(u64::MAX);
        destination.write_binary(&binary, hold.unwrap_or(Hold::ForEver), &files, &mut room)?;
        drop(files);

        self.pass(self.below(WINDOW as usize) * usize::from(takes_time));
        let micros = self.below(1_000_000) as u32;
        let window = Written {
            name: WindowName {
                start: DateTime::from_timestamp(opened.since_1970 as i64, micros * 1000).unwrap(),
                host: host_name(agent),
            },
            binary,
            kept_until: KEEPS[agent].map(|keep| self.time.get() + keep),
            samples: [(); 2].map(|()| self.below(1 << 40) as u64),
            counted_in: self.model.borrow().last_of(&host_name(agent)),
        };
        let (files, now) = (self.model.borrow().encode(&window), self.clocks(agent));
        destination.write_window(&files, terms.map(|it| it.for_window(&now)).as_ref())?;
        self.model.borrow_mut().add(window);
        Ok(())
    }

    fn send(&self, agent: usize, destination: &Destination) -> Result<()> {
        let Destination::Spool(spool) = destination else {
            return Ok(());
        };
        let delivery = Delivery {
            bucket: &self.store.clone().into(),
            now: self.clocks(agent),
            progress: &|| {},
        };
        spool.send_windows(&delivery, &self.shared)?;
        spool.send_binaries(&delivery)
    }

    fn expire(&self, agent: usize) -> Result<()> {
        let Some(terms) = Self::terms(agent) else {
            return Ok(());
        };
        let locks = Folder::new(&self.folder.path().join(terms.host.to_string()));
        Retention::new(Store::from(self.store.clone()), &terms, locks).apply(&self.clocks(agent))
    }

    fn check_kept(&self) {
        self.model.borrow().check_kept(self.time.get());
    }

    /// Other things happen while the merge is half done, and another merge can be one of them.
    fn merge(self: &Rc<Self>, may_fail: bool) {
        let (windows, time) = (self.model.borrow().in_store(), self.time.get());
        if windows.is_empty() {
            return;
        }
        let mut merger = Merger::open(self.store.root());
        merger.run(self.below(merger.steps_left()));
        match self.below(6) {
            _ if !may_fail => {}
            0 => return,
            1 => merger.skip_one(),
            2 => self.merge(false),
            _ => (0..10).for_each(|_| self.act_at_random(false)),
        }
        match merger.finish() {
            true => self.model.borrow_mut().add_merge(windows, time),
            false => assert!(may_fail),
        }
    }

    /// With time and without faults, all that was written to expire goes.
    fn settle(self: &Rc<Self>) {
        self.has_faults.set(false);
        self.agents.iter().for_each(|agent| drop(agent.take()));
        for _ in 0..2 {
            for agent in 0..AGENTS {
                self.act(agent, |it| self.send(agent, it).and(self.expire(agent)));
            }
            self.pass(1000);
        }
    }
}

fn host_name(agent: usize) -> EscapedHost {
    EscapedHost::new(["web", "web-2", "é"][agent % HOSTS]).unwrap()
}

fn simulate(seed: u64, merges: bool) {
    let world = World::new(seed);
    for step in 1..=400 {
        world.step();
        if merges && step % 50 == 0 {
            world.merge(true);
        }
        world.check_kept();
        if step % 100 == 0 {
            world.model.borrow().check_sums(merges);
        }
    }
    world.settle();
    if merges {
        world.merge(false);
    }
    world.check_kept();
    world.model.borrow().check_sums(merges);
    world.model.borrow().check_nothing_else_is_left();
}

/// `TRACER_TEST_SEEDS` asks for more than the usual number.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("TRACER_TEST_SEEDS").map_or(usual, |it| it.parse().unwrap())
}

#[test]
fn agents_lose_nothing_and_leave_nothing() {
    seeds(8).for_each(|seed| simulate(seed, false));
}

#[test]
fn merges_lose_nothing_and_count_nothing_twice() {
    if merger::is_installed() {
        seeds(2).for_each(|seed| simulate(seed, true));
    }
}

#[test]
fn the_work_of_removing_does_not_grow_with_the_store_s_age() {
    let world = World::new(0);
    world.has_faults.set(false);
    let operations = Vec::from_iter((0..20).map(|_| {
        world.act(0, |it| world.capture(0, it, false));
        world.act(5, |it| world.capture(5, it, false));
        world.pass(100_000);
        let count = Rc::new(Cell::new(0));
        let counted = count.clone();
        let hook = move || {
            counted.update(|it| it + 1);
            Ok(())
        };
        interruptions::with(hook, || world.expire(0)).unwrap();
        count.get()
    }));
    assert!(
        operations.iter().all(|it| (5..30).contains(it)),
        "{operations:?}"
    );
}
