//! Numbers the binaries and the ways of sampling that rows name, alike for all threads.

use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::model::{Source, StackKind};

/// A binary as rows name it. With neither part, an offset is a bare address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BinaryName {
    pub path: Option<Arc<str>>,
    pub id: Option<Arc<str>>,
    /// Each named function of generated code counts as a binary, until all of them are known.
    pub function: Option<GeneratedFunction>,
}

/// An item of the column `jit_functions`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
pub(super) struct GeneratedFunction {
    pub start: u64,
    pub size: u64,
    pub name: String,
}

impl GeneratedFunction {
    pub(super) fn end(&self) -> u64 {
        self.start.saturating_add(self.size)
    }
}

/// How a row's samples were taken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sampling {
    pub event: Arc<str>,
    pub source: Option<Source>,
    /// An index into [`STACK_KINDS`](crate::store::format::values::STACK_KINDS).
    pub stack: usize,
    /// What one sample stands for.
    pub period: Option<u64>,
    /// The period counts occurrences of the event, and not nanoseconds.
    pub counts_events: bool,
    pub depth: Option<u64>,
}

impl Sampling {
    pub(super) fn stack_kind(&self) -> StackKind {
        crate::store::format::values::STACK_KINDS[self.stack]
    }
}

/// An index into [`Names::binaries`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BinaryNumber(pub u32);

/// An index into [`Names::samplings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SamplingNumber(pub u32);

pub(super) struct Names {
    pub binaries: Vec<BinaryName>,
    pub samplings: Vec<Sampling>,
}

#[derive(Default)]
pub(super) struct SharedNames {
    binaries: Mutex<HashMap<BinaryName, u32>>,
    samplings: Mutex<HashMap<Sampling, u32>>,
}

impl SharedNames {
    pub(super) fn binary(&self, name: BinaryName) -> BinaryNumber {
        BinaryNumber(number(&self.binaries, name))
    }

    pub(super) fn sampling(&self, sampling: Sampling) -> SamplingNumber {
        SamplingNumber(number(&self.samplings, sampling))
    }

    pub(super) fn into_inner(self) -> Names {
        Names {
            binaries: in_order(self.binaries),
            samplings: in_order(self.samplings),
        }
    }
}

fn number<T: Eq + Hash>(known: &Mutex<HashMap<T, u32>>, value: T) -> u32 {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    let next = known.len() as u32;
    *known.entry(value).or_insert(next)
}

fn in_order<T>(known: Mutex<HashMap<T, u32>>) -> Vec<T> {
    let mut all = Vec::from_iter(known.into_inner().unwrap_or_else(PoisonError::into_inner));
    all.sort_unstable_by_key(|it| it.1);
    all.into_iter().map(|it| it.0).collect()
}
