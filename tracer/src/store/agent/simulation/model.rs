//! What the simulated store must hold, and must add up to.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::merger::Merger;
use crate::binary::Search;
use crate::process::Symbolizer;
use crate::store::agent::tables::WindowFiles;
use crate::store::format::encode::Columns;
use crate::store::format::layout::{self, BINARIES, EscapedHost, SET_ASIDE, Table, WindowName};
use crate::store::location::Folder;
use crate::store::{Query, Store};

pub(super) const BINARY_FILES: [&str; 2] = ["elf", "debug"];

/// A window that an agent has written whole.
pub(super) struct Written {
    pub name: WindowName,
    pub binary: String,
    pub kept_until: Option<u64>,
    /// Its own, and those that `counted_in` has too. They are large and random, so that two sets of
    /// windows have the same sum only if they are the same.
    pub samples: [u64; 2],
    pub counted_in: Option<WindowName>,
}

pub(super) struct Model {
    seed: u64,
    store: Folder,
    windows: Vec<Written>,
    merged: BTreeSet<WindowName>,
    /// The binaries of the windows that were merged before their time was up.
    merged_binaries: BTreeSet<String>,
    /// A real window's files, for the tables whose sums the model does not follow.
    template: [Vec<u8>; 4],
}

impl Model {
    pub(super) fn new(store: &Folder, seed: u64) -> Self {
        let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/store");
        let name = WindowName::from_stem("example-2-20261229T142410.796591Z").unwrap();
        Self {
            seed,
            store: store.clone(),
            windows: Vec::new(),
            merged: BTreeSet::new(),
            merged_binaries: BTreeSet::new(),
            template: Table::ALL.map(|it| fs::read(released.join(name.path(it))).unwrap()),
        }
    }

    pub(super) fn encode(&self, window: &Written) -> WindowFiles {
        let mut columns = Columns::<usize>::new();
        for name in
            "labels event source stack period_unit comm thread path mode stop frames".split(' ')
        {
            columns.text(name, |_| None::<&str>);
        }
        for name in
            "format period depth file_offset exact has_branches total_period branches".split(' ')
        {
            columns.integer(name, |_| Some(1));
        }
        let counted_in = window.counted_in.as_ref().map(WindowName::to_string);
        columns.text("counted_in", move |&row| {
            counted_in.clone().filter(|_| row == 1)
        });
        columns.text("build_id", |_| Some(&window.binary));
        columns.integer("count", |&row| Some(window.samples[row]));
        let mut files = self.template.clone();
        files[Table::Samples as usize] = columns.encode(&[0, 1]).unwrap();
        WindowFiles {
            name: window.name.clone(),
            files,
            earlier_drops: 0,
        }
    }

    pub(super) fn add(&mut self, window: Written) {
        self.windows.push(window);
    }

    pub(super) fn last_of(&self, host: &EscapedHost) -> Option<WindowName> {
        let mut names = self.windows.iter().map(|it| &it.name);
        names.rfind(|it| it.host == *host).cloned()
    }

    /// A binary that is in the store, and that nothing holds.
    pub(super) fn without_holds(&self) -> Option<String> {
        let inside = |folder: &str| {
            fs::read_dir(self.store.root().join(folder))
                .into_iter()
                .flatten()
        };
        let ids = inside(BINARIES).map(|it| it.unwrap().file_name().into_string().unwrap());
        ids.filter(|id| inside(&layout::holds_on(id)).next().is_none())
            .min()
    }

    pub(super) fn add_merge(&mut self, names: BTreeSet<WindowName>, time: u64) {
        let merged = self.windows.iter().filter(|it| names.contains(&it.name));
        let in_time = merged.filter(|it| it.is_kept_at(time));
        self.merged_binaries
            .extend(in_time.map(|it| it.binary.clone()));
        self.merged.extend(names);
    }

    pub(super) fn in_store(&self) -> BTreeSet<WindowName> {
        let names = self.windows.iter().map(|it| it.name.clone());
        names.filter(|it| is_whole(self.store.root(), it)).collect()
    }

    /// What is to be kept is in the store, or in a spool on its way there.
    pub(super) fn check_kept(&self, time: u64) {
        let places = fs::read_dir(self.store.root().parent().unwrap()).unwrap();
        let places = Vec::from_iter(places.map(|it| it.unwrap().path()));
        let mut binaries = self.merged_binaries.clone();
        for window in self.windows.iter().filter(|it| it.is_kept_at(time)) {
            let is_there = places.iter().any(|it| is_whole(it, &window.name));
            assert!(is_there, "seed {}: {} is lost", self.seed, window.name);
            binaries.insert(window.binary.clone());
        }
        for id in binaries {
            let folders = places
                .iter()
                .flat_map(|it| fs::read_dir(it.join(layout::binary_folder(&id))));
            let names = Vec::from_iter(folders.flatten().map(|it| it.unwrap().file_name()));
            // Readers find a file that a removal has set aside.
            let has = |file| {
                names
                    .iter()
                    .any(|it| it.to_str().unwrap().split(SET_ASIDE).next() == Some(file))
            };
            assert!(
                BINARY_FILES.into_iter().all(has),
                "seed {}: {id} is lost",
                self.seed
            );
        }
    }

    pub(super) fn check_sums(&self, with_sql: bool) {
        let (store, merged) = (
            self.store.root().to_owned(),
            self.store.root().join("merged"),
        );
        let in_store = self.in_store();
        for (place, windows) in [(&store, &in_store), (&merged, &self.merged)] {
            if !windows.is_empty() {
                let expected = self.sum_of(windows);
                assert_eq!(read(&[place]), expected, "seed {}", self.seed);
                if with_sql {
                    let sum = Merger::open(place).ask("SELECT sum(count) FROM samples;");
                    assert_eq!(sum, expected.to_string(), "seed {}", self.seed);
                }
            }
        }
        if !in_store.is_empty() && !self.merged.is_empty() {
            let expected = self.sum_of(&(&in_store | &self.merged));
            let all = [&store, &merged, &store.join(".")];
            assert_eq!(read(&all), expected, "seed {}", self.seed);
        }
    }

    fn sum_of(&self, names: &BTreeSet<WindowName>) -> u64 {
        let sum = |window: &Written| match &window.counted_in {
            Some(other) if names.contains(other) => window.samples[0],
            _ => window.samples.iter().sum(),
        };
        let windows = self.windows.iter().filter(|it| names.contains(&it.name));
        windows.map(sum).sum()
    }

    /// Once every lease has ended, the store has only what is held or was written for ever.
    pub(super) fn check_nothing_else_is_left(&self) {
        let for_ever = self.windows.iter().filter(|it| it.kept_until.is_none());
        let expected = BTreeSet::from_iter(for_ever.map(|it| it.name.clone()));
        assert_eq!(self.in_store(), expected, "seed {}", self.seed);
        for id in self.store.list(BINARIES).unwrap().folders {
            let holds = self.store.list(&layout::holds_on(&id)).unwrap().files;
            let lasts = |hold: &String| hold == "for-ever" || hold.starts_with("merged");
            let is_needed = !holds.is_empty() && holds.iter().all(lasts);
            let files = self.store.list(&layout::binary_folder(&id)).unwrap().files;
            assert!(
                is_needed,
                "seed {}: {id} stays, with {files:?} and {holds:?}",
                self.seed
            );
        }
        for host in self.store.list(layout::LEASES).unwrap().folders {
            let leases = self.store.list(&format!("{}/{host}", layout::LEASES));
            assert_eq!(leases.unwrap().folders, [""; 0], "seed {}", self.seed);
        }
    }
}

impl Written {
    fn is_kept_at(&self, time: u64) -> bool {
        self.kept_until.is_none_or(|until| time <= until)
    }
}

fn is_whole(place: &Path, window: &WindowName) -> bool {
    (Table::ALL.iter()).all(|&it| place.join(window.path(it)).exists())
}

/// The samples that tracer counts in these stores.
fn read(places: &[&PathBuf]) -> u64 {
    let stores = Vec::from_iter(places.iter().map(|it| Store::open(it).unwrap()));
    let counts = Store::read(&stores, &Query::default(), |_, _| {}).unwrap();
    let stored = counts.to_profile(&mut Symbolizer::new(Search::default()));
    stored.unwrap().profile.totals.samples()
}
