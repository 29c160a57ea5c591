//! Feeds a recording to an agent, so that a store and a perf.data hold the very same samples.

use std::path::{Path, PathBuf};

use tracer::abi::attr::Attr;
use tracer::model::{BranchFlags, Event, StackKind};
use tracer::pmu::Plan;
use tracer::session::{Filter, Session};
use tracer::store::{Agent, AgentOptions, Store};

use crate::scene::{self, Scene, Spot};

/// Writes one window. `period` is what the agent takes a sample to stand for.
pub fn replay(recording: &Path, store: &Path, host: &str, version: &str, period: u64) {
    let session = Session::recordings([recording], Filter::default());
    let mut session = session.bulk(true).open().unwrap();
    let events = session.events();
    let with_branches = events.iter().find(|it| it.source.is_some()).unwrap();
    let plan = Plan {
        groups: Vec::new(),
        info: (**with_branches).clone(),
        recorded: Attr {
            sample_period: period,
            ..Attr::default()
        },
        depth: 32,
        reason: None,
        software: Default::default(),
        filters: Vec::new(),
        pass_through: false,
        retraces: false,
        user_stack: 0,
    };
    let mut options = AgentOptions::new(host.into());
    options.labels.insert("version".into(), version.into());
    let mut agent = Agent::start(&Store::open(store).unwrap(), options, &plan).unwrap();
    while session
        .pump(|item, symbolizer| {
            agent.add(item.event, symbolizer);
            Ok::<_, tracer::Error>(())
        })
        .unwrap()
    {}
    let (totals, notices) = agent.finish(session.symbolizer()).unwrap();
    assert_eq!((totals.stored, notices), (1, Vec::new()));
}

/// Two hosts with one scripted program. `fast` takes 200 samples in which the indirect call goes to
/// `leaf`, and `slow` 20 in which it goes to `other`. A sample of `slow` stands for ten times as long.
pub struct TwoHosts {
    pub scene: Scene,
    pub store: PathBuf,
    pub recordings: [PathBuf; 2],
}

impl TwoHosts {
    pub fn new() -> Self {
        let scene = Scene::new();
        let store = scene.folder.path().join("é store");
        let hosts = [("fast", "leaf", 200, 1000), ("slow", "other", 20, 10_000)];
        let recordings = hosts.map(|(host, target, count, period)| {
            let recording = scene.repeated(host, &scene::path_through([target; 4]), count, period);
            replay(&recording, &store, host, &format!("{host}.1"), period);
            recording
        });
        Self {
            scene,
            store,
            recordings,
        }
    }
}

impl Scene {
    /// Writes a recording of `count` samples that all took one path.
    pub fn repeated(&self, name: &str, path: &[[Spot; 2]], count: usize, period: u64) -> PathBuf {
        let flags = |ends| match ends {
            scene::SKIP => BranchFlags::MISPREDICTED | 9 << BranchFlags::CYCLES_SHIFT,
            _ => BranchFlags::PREDICTED,
        };
        let event = scene::event(StackKind::Consecutive);
        let mut events = self.events(&event, vec![self.stack(path, flags); count]);
        for event in &mut events {
            if let Event::Sample(sample) = event {
                sample.period = Some(period);
            }
        }
        scene::write(&self.path(name), scene::attr(), &event, &events);
        self.path(name)
    }
}
