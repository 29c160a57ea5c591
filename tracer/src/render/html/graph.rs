//! A function's control-flow graph as SVG. The `layout` crate places it, and sees only numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use layout::core::base::Orientation;
use layout::core::geometry::{Point, Position};
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use maud::{Markup, html};

use super::canvas::Canvas;
use super::function::anchor;
use crate::analysis::annotate::{Flow, FlowKind, Instruction, Listing};
use crate::model::Quantity;

/// A graph shows only this many of the hottest blocks and edges, since a larger one cannot be read.
const MAX_BLOCKS: usize = 32;
const MAX_FLOWS: usize = 64;
const FONT_SIZE: usize = 7;
const NODE: (f64, f64) = (104.0, 34.0);
const HALO: (f64, f64) = (26.0, 10.0);
/// The room beside a block for an edge to itself and its label.
const LOOP_ROOM: f64 = 70.0;

pub fn render(number: usize, listing: &Listing) -> Markup {
    let (blocks, ran) = hottest_blocks(listing);
    let mut flows = listing.flows.clone();
    flows.retain(|it| it.count != Some(0) && blocks.contains(&it.from) && blocks.contains(&it.to));
    flows.sort_by_key(|flow| Reverse(flow.count));
    flows.truncate(MAX_FLOWS);
    let most = flows.first().and_then(|flow| flow.count).unwrap_or(1);
    put_in_order(&mut flows);
    let canvas = place(&blocks, &flows);
    let (left, top, width, height) = canvas.bounds();
    html! {
        svg viewBox=(format!("{left:.0} {top:.0} {width:.0} {height:.0}")) width=(width.round())
            style=(format!("min-width:{:.0}px", width * 0.7)) role="img" aria-label="Control-flow graph" {
            @for (flow, curve) in flows.iter().zip(&canvas.curves) {
                @let weight = flow.count.unwrap_or(0) as f64 / most as f64;
                g class=(match flow.kind {
                    FlowKind::Taken => "flow taken",
                    FlowKind::FallThrough => "flow",
                    FlowKind::AfterCall => "flow call",
                }) data-from=(flow.from) data-to=(flow.to) data-count=[flow.count] {
                    path d=(curve.path()) stroke-width=(format!("{:.1}", 1.0 + 4.0 * weight)) {}
                    polygon points=(curve.head(7.0 + 4.0 * weight)) {}
                }
            }
            @for (at, label) in &canvas.labels {
                text.weight x=(at.x.round()) y=(at.y.round()) { (label) }
            }
            @for (&block, &corner) in blocks.iter().zip(&canvas.boxes) {
                a href={ "#" (anchor(number, block)) } { (node(listing, block, corner)) }
            }
        }
        @if ran > blocks.len() {
            p.more { "The hottest " (blocks.len()) " of " (ran) " blocks that ran" }
        }
    }
}

fn instructions(listing: &Listing, block: usize) -> &[Instruction] {
    &listing.instructions[listing.blocks[block].instructions.clone()]
}

fn heat(listing: &Listing, block: usize) -> f64 {
    let heats = instructions(listing, block).iter().map(|it| it.heat);
    heats.fold(0.0, f64::max)
}

/// The blocks to draw, in order, and how many ran.
fn hottest_blocks(listing: &Listing) -> (Vec<usize>, usize) {
    let ran = |&block: &usize| instructions(listing, block).iter().any(Instruction::ran);
    let mut blocks = Vec::from_iter((0..listing.blocks.len()).filter(ran));
    let count = blocks.len();
    blocks.sort_by_cached_key(|&block| Reverse(heat(listing, block).to_bits()));
    blocks.truncate(MAX_BLOCKS);
    blocks.sort_unstable();
    (blocks, count)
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
            graph.add_edge(Arrow::invisible(), nodes[&before], nodes[&block]);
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

fn node(listing: &Listing, block: usize, corner: Point) -> Markup {
    let code = instructions(listing, block);
    let (first, last) = (&code[0], &code[code.len() - 1]);
    let cycles = last.branch.as_ref().and_then(|branch| branch.mean_cycles);
    let figures = match (first.count, cycles, listing.blocks[block].samples) {
        (Some(count @ 1..), Some(cycles), _) => format!("{count}× {cycles:.1} cyc"),
        (Some(count @ 1..), None, _) => format!("{count}×"),
        (.., 0) => String::new(),
        (.., samples) => Quantity(samples, "sample").to_string(),
    };
    let mnemonic = last.text.split(' ').next().unwrap_or_default();
    let (x, y) = (corner.x.round(), corner.y.round());
    html! {
        title { @for it in code.iter().take(20) { (it.text) "\n" } }
        rect x=(x) y=(y) width=(NODE.0) height=(NODE.1) rx="5"
            style=(format!("--heat:{:.0}%", 100.0 * heat(listing, block))) {}
        text.address x=(x + NODE.0 / 2.0) y=(y + 10.0) {
            (format!("{:x}", first.address() & 0xff_ffff))
            @if last.branch.is_some() { " " (mnemonic) }
        }
        text x=(x + NODE.0 / 2.0) y=(y + 24.0) { (figures) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
