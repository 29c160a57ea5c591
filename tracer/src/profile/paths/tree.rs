//! Arranges the counted paths as trees, in which a child is a longer path with the same end.

use std::collections::BTreeMap;

use super::{Continuation, EdgeId, PathCounts, PathId};

/// One path of taken branches.
#[derive(Debug)]
pub(crate) struct PathNode {
    /// The taken branches that came next.
    pub next: Vec<(EdgeId, Continuation)>,
    /// The longer paths that end with this one. Their counts are a part of this one's.
    pub longer: Vec<PathNode>,
}

impl PathCounts {
    /// For each taken branch that had a successor, the tree of the paths that end with it.
    pub(crate) fn trees(&self) -> Vec<(EdgeId, PathNode)> {
        let mut by_shorter = BTreeMap::<PathId, Vec<PathNode>>::new();
        let mut roots = Vec::new();
        for (level, table) in self.tables.iter().enumerate().rev() {
            let mut children = std::mem::take(&mut by_shorter);
            let mut entries = Vec::from_iter(table);
            entries.sort_unstable_by_key(|(key, _)| **key);
            for same in entries.chunk_by(|a, b| a.0.0 == b.0.0) {
                let (&(path, _), first) = same[0];
                let node = PathNode {
                    next: same.iter().map(|(key, entry)| (key.1, **entry)).collect(),
                    longer: children.remove(&path).unwrap_or_default(),
                };
                match level {
                    0 => roots.push((path as EdgeId, node)),
                    _ => by_shorter.entry(first.shorter).or_default().push(node),
                }
            }
        }
        roots
    }
}
