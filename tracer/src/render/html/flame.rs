//! Call stacks as a tree, one for each event.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::functions::Directory;
use crate::profile::{Profile, Weight};

/// The narrowest frames past this many are left out,
const MAX_FRAMES: usize = 100_000;
/// and so are those that are deeper than this.
const MAX_DEPTH: usize = 256;
/// This frame stands for them, so that the last one shown does not seem to have spent their time.
const DEEPER: &str = "[deeper frames]";

#[derive(Serialize)]
pub(super) struct Flame {
    event: String,
    /// The depth, label, period and samples of each frame. A caller comes before its callees.
    frames: Vec<(usize, Label, u64, u64)>,
    /// Some frames are left out.
    is_cut: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
enum Label {
    /// A thread, or what stands for several frames.
    Text(String),
    Function(usize),
}

#[derive(Default)]
struct Node {
    weight: Weight,
    callees: BTreeMap<Label, Node>,
}

pub(super) fn all(profile: &Profile, directory: &mut Directory) -> Vec<Flame> {
    if profile.totals.with_call_stack == 0 {
        return Vec::new();
    }
    let mut trees = BTreeMap::<usize, (Node, bool)>::new();
    for stack in &profile.stacks {
        let (root, is_cut) = trees.entry(stack.event).or_default();
        let deeper = (stack.frames.len() > MAX_DEPTH).then(|| Label::Text(DEEPER.into()));
        *is_cut |= deeper.is_some();
        let frames = stack.frames.iter().rev().take(MAX_DEPTH);
        let functions = frames.map(|&site| Label::Function(directory.index(site)));
        let mut node = root;
        node.weight += stack.weight;
        for label in [thread(&stack.comm)]
            .into_iter()
            .chain(functions)
            .chain(deeper)
        {
            node = node.callees.entry(label).or_default();
            node.weight += stack.weight;
        }
    }
    let flames = trees.into_iter().map(|(event, (root, is_cut))| {
        let mut flame = Flame {
            event: profile.totals.events[event].info.name.clone(),
            frames: Vec::new(),
            is_cut,
        };
        flame.add(0, Label::Text("all".into()), root);
        flame.drop_narrowest(MAX_FRAMES);
        flame
    });
    flames.collect()
}

fn thread(comm: &Option<Arc<str>>) -> Label {
    let name = comm.as_deref().map(str::trim).filter(|it| !it.is_empty());
    Label::Text(name.unwrap_or("[unknown]").into())
}

impl Flame {
    fn add(&mut self, depth: usize, label: Label, node: Node) {
        let Weight { samples, period } = node.weight;
        self.frames.push((depth, label, period, samples));
        for (label, callee) in node.callees {
            self.add(depth + 1, label, callee);
        }
    }

    /// A callee is never wider than its caller, so what stays is still a tree.
    fn drop_narrowest(&mut self, limit: usize) {
        let mut periods = Vec::from_iter(self.frames.iter().map(|frame| frame.2));
        if let Some(excess) = periods.len().checked_sub(limit + 1) {
            let too_narrow = *periods.select_nth_unstable(excess).1;
            self.frames.retain(|it| it.0 == 0 || it.2 > too_narrow);
            self.is_cut = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_frames_go_first_and_that_is_told() {
        let frames = [(0, 9), (1, 2), (2, 2), (1, 7), (2, 4)];
        for (limit, kept) in [(5, &[9, 2, 2, 7, 4][..]), (4, &[9, 7, 4]), (2, &[9, 7])] {
            let mut flame = Flame {
                event: String::new(),
                frames: frames
                    .map(|(depth, it)| (depth, Label::Function(0), it, 1))
                    .into(),
                is_cut: false,
            };
            flame.drop_narrowest(limit);
            assert_eq!(Vec::from_iter(flame.frames.iter().map(|it| it.2)), kept);
            assert_eq!(flame.is_cut, limit < 5);
        }
    }
}
