//! Call stacks as a flame graph, one for each event.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::Page;
use crate::analysis::{Label, LabelKind, StackNamer};
use crate::model::{Printable, Quantity};
use crate::profile::Weight;

/// A frame with a smaller share is left out. It would be less than a pixel wide.
const MIN_SHARE: f64 = 0.0005;
/// The graph is tall enough for the frames with at least this share. Scrolling shows the rest.
const VISIBLE_SHARE: f64 = 0.01;
/// Deeper frames are left out.
const MAX_DEPTH: usize = 256;

#[derive(Default)]
struct Node {
    weight: Weight,
    callees: BTreeMap<Label, Node>,
}

/// One box of the graph. `start` is in periods, from the left edge.
struct Frame<'a> {
    label: &'a Label,
    depth: usize,
    start: u64,
    weight: Weight,
}

pub fn render(page: &Page) -> Markup {
    let totals = &page.profile.totals;
    if totals.with_call_stack == 0 {
        return html! {};
    }
    let mut roots = BTreeMap::<usize, Node>::new();
    for stack in StackNamer::new(page.symbolizer, false).fold(page.profile) {
        let mut node = roots.entry(stack.event).or_default();
        node.weight += stack.weight;
        for label in stack.labels.into_iter().take(1 + MAX_DEPTH) {
            node = node.callees.entry(label).or_default();
            node.weight += stack.weight;
        }
    }
    html! {
        @for (&event, root) in &roots {
            section {
                h2 {
                    "Call stacks"
                    small { (Printable(&totals.events[event].info.name)) " · click a frame to zoom" }
                }
                (graph(root))
            }
        }
    }
}

/// The class of a frame in the page's style.
fn class(label: &Label) -> &'static str {
    match label.kind {
        LabelKind::Thread => "thread",
        LabelKind::Kernel => "kernel",
        LabelKind::User => "user",
    }
}

fn graph(root: &Node) -> Markup {
    let all = Label {
        name: "all".into(),
        kind: LabelKind::Thread,
    };
    let total = root.weight.period.max(1) as f64;
    let (mut frames, mut pending) = (Vec::new(), vec![(&all, root, 0, 0u64)]);
    while let Some((label, node, depth, mut start)) = pending.pop() {
        frames.push(Frame {
            label,
            depth,
            start,
            weight: node.weight,
        });
        for (label, callee) in &node.callees {
            if callee.weight.period as f64 / total >= MIN_SHARE {
                pending.push((label, callee, depth + 1, start));
            }
            start = start.saturating_add(callee.weight.period);
        }
    }
    let rows = |least: f64| {
        let wide = frames
            .iter()
            .filter(|it| it.weight.period as f64 / total >= least);
        wide.map(|frame| frame.depth + 1).max().unwrap_or(1)
    };
    let (rows, in_view) = (rows(0.0), rows(VISIBLE_SHARE));
    html! {
        div.flames style=(format!("--in-view:{in_view}")) { div.flame style=(format!("--rows:{rows}")) {
            @for Frame { label, depth, start, weight } in frames {
                @let (left, width) = (start as f64 / total, weight.period as f64 / total);
                @let (name, shade) = (Printable(&label.name), crc32fast::hash(label.name.as_bytes()) % 36);
                div class=(class(label))
                    style=(format!("--x:{left:.6};--w:{width:.6};--d:{depth};--s:{shade}"))
                    title=(format!("{name}: {:.2}%, {}", 100.0 * width, Quantity(weight.samples, "sample"))) { (name) }
            }
        } }
    }
}
