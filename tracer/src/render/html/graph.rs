//! Lays a control-flow graph out. The `layout` crate places it, and sees only numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use layout::core::base::Orientation;
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use serde::Serialize;

use super::canvas::Canvas;
use crate::analysis::annotate::{Flow, FlowKind};

/// A graph draws only this many of the hottest edges, since more cannot be read.
const MAX_FLOWS: usize = 64;
const FONT_SIZE: usize = 7;
const NODE: (f64, f64) = (112.0, 44.0);
const HALO: (f64, f64) = (22.0, 6.0);
/// The room beside a block for an edge to itself and its label.
const LOOP_ROOM: f64 = 70.0;

/// Where to draw some blocks of a function, and the flows between them.
#[derive(Serialize)]
pub(super) struct Graph {
    /// The left, top, width and height of all of it.
    bounds: [i64; 4],
    node_size: (f64, f64),
    /// Each block, and its top left corner.
    nodes: Vec<(usize, [i64; 2])>,
    edges: Vec<Edge>,
    /// The count of each edge, and the middle of that text.
    labels: Vec<(String, [i64; 2])>,
}

#[derive(Serialize)]
struct Edge {
    from: usize,
    to: usize,
    kind: &'static str,
    count: Option<u64>,
    width: f32,
    /// SVG path data, and the corners of the arrowhead.
    path: String,
    head: String,
}

impl Graph {
    /// `blocks` are in order of address, and `flows` are those of the whole function.
    pub(super) fn new(blocks: &[usize], flows: &[Flow]) -> Self {
        let is_drawn = |block| blocks.binary_search(&block).is_ok();
        let is_inside = |it: &Flow| it.count != Some(0) && is_drawn(it.from) && is_drawn(it.to);
        let mut flows = Vec::from_iter(flows.iter().copied().filter(is_inside));
        flows.sort_by_key(|flow| Reverse(flow.count));
        flows.truncate(MAX_FLOWS);
        let most = flows.first().and_then(|flow| flow.count).unwrap_or(1);
        put_in_order(&mut flows);
        let canvas = place(blocks, &flows);
        let (left, top, width, height) = canvas.bounds();
        let rounded = |at: &Point| [at.x, at.y].map(|it| it.round() as i64);
        let edges = flows.iter().zip(&canvas.curves).map(|(flow, curve)| {
            let weight = flow.count.unwrap_or(0) as f64 / most as f64;
            Edge {
                from: flow.from,
                to: flow.to,
                kind: match flow.kind {
                    FlowKind::Taken => "jump",
                    FlowKind::FallThrough => "fall",
                    FlowKind::AfterCall => "after_call",
                },
                count: flow.count,
                width: (10.0 + 40.0 * weight).round() as f32 / 10.0,
                path: curve.path(),
                head: curve.head(7.0 + 4.0 * weight),
            }
        });
        let corners = canvas.boxes.iter().map(rounded);
        let labels = canvas.labels.iter();
        Self {
            bounds: [left, top, width, height].map(|it| it.round() as i64),
            node_size: NODE,
            nodes: blocks.iter().copied().zip(corners).collect(),
            edges: edges.collect(),
            labels: labels
                .map(|(at, text)| (text.clone(), rounded(at)))
                .collect(),
        }
    }
}

/// The order matters, because `layout` draws the last edge of a cycle upwards. Edges from a block
/// to itself come last.
fn put_in_order(flows: &mut [Flow]) {
    flows.sort_by_key(|flow| (flow.to == flow.from, flow.to < flow.from));
}

/// A box for each block and a curve for each flow, in their order.
fn place(blocks: &[usize], flows: &[Flow]) -> Canvas {
    let (mut graph, mut canvas) = (
        VisualGraph::new(Orientation::TopToBottom),
        Canvas::default(),
    );
    let look = StyleAttr {
        font_size: FONT_SIZE,
        ..StyleAttr::simple()
    };
    let [size, halo] = [NODE, HALO].map(|(x, y)| Point::new(x, y));
    let nodes = BTreeMap::from_iter(blocks.iter().map(|&block| {
        let shape = ShapeKind::new_box("");
        let mut node = Element::create(shape, look.clone(), Orientation::LeftToRight, size);
        let loops = flows.iter().any(|it| (it.from, it.to) == (block, block));
        let room = Point::new(if loops { 2.0 * LOOP_ROOM } else { 0.0 }, 0.0);
        node.pos = Position::new(Point::zero(), size, Point::zero(), halo.add(room));
        (block, graph.add_node(node))
    }));
    // A block that nothing above leads to goes below the one before it, and not beside the entry.
    for &[before, block] in blocks.array_windows() {
        if !flows.iter().any(|it| it.to == block && it.from < block) {
            // The blank label keeps the two apart, so that they do not look joined.
            let mut spacer = Arrow::invisible();
            (spacer.text, spacer.look) = (" ".into(), look.clone());
            graph.add_edge(spacer, nodes[&before], nodes[&block]);
        }
    }
    let label = |flow: &Flow| flow.count.map_or(" ".into(), |count| count.to_string());
    let (between, loops) = flows.split_at(flows.partition_point(|it| it.from != it.to));
    for flow in between {
        let mut arrow = Arrow::simple(&label(flow));
        arrow.look = look.clone();
        graph.add_edge(arrow, nodes[&flow.from], nodes[&flow.to]);
    }
    if !blocks.is_empty() {
        graph.do_it(false, false, false, &mut canvas);
    }
    for flow in loops {
        let corner = graph.pos(nodes[&flow.from]).bbox(false).0;
        let side = corner.add(Point::new(size.x, size.y / 2.0));
        canvas.draw_loop(side, &label(flow), &look);
    }
    canvas
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::html::parts::MAX_BLOCKS;

    #[test]
    fn any_graph_within_the_limits_is_placed_with_each_curve_at_its_blocks() {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..20 {
            let blocks = Vec::from_iter(0..random.usize(1..=MAX_BLOCKS));
            let count = random.usize(..=MAX_FLOWS.min(2 * blocks.len()));
            let mut flows = Vec::from_iter((0..count).map(|_| Flow {
                from: random.usize(..blocks.len()),
                to: random.usize(..blocks.len()),
                kind: FlowKind::Taken,
                count: random.bool().then(|| random.u64(..1 << 30)),
            }));
            put_in_order(&mut flows);
            let canvas = place(&blocks, &flows);
            assert_eq!(canvas.boxes.len(), blocks.len());
            assert_eq!(canvas.curves.len(), flows.len());
            for (flow, curve) in flows.iter().zip(&canvas.curves) {
                let (tip, corner) = (curve.tip().0, canvas.boxes[flow.to]);
                assert!((-1.0..=NODE.0 + 1.0).contains(&(tip.x - corner.x)));
                assert!((-1.0..=NODE.1 + 1.0).contains(&(tip.y - corner.y)));
            }
        }
    }
}
