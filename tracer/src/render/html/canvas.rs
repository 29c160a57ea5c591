//! Records where the `layout` crate would draw, so that the page can draw the graph in its own
//! style.

use layout::core::format::{ClipHandle, RenderBackend};
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;

const MARGIN: f64 = 14.0;

/// The geometry of a graph.
#[derive(Debug, Default)]
pub(super) struct Canvas {
    /// The top left corner of each node.
    pub boxes: Vec<Point>,
    pub curves: Vec<Curve>,
    /// The middle of each edge's label, and its text.
    pub labels: Vec<(Point, String)>,
    extremes: Vec<Point>,
}

/// An edge.
#[derive(Debug)]
pub(super) struct Curve {
    /// The start and its control point, then each further control point and the point it leads to.
    points: Vec<(Point, Point)>,
    /// The edge runs from the curve's end to its start.
    reversed: bool,
}

fn pair(point: Point) -> String {
    format!("{:.0},{:.0}", point.x, point.y)
}

impl Curve {
    /// As SVG path data.
    pub(super) fn path(&self) -> String {
        let mut parts = self.points.iter().map(|&(a, b)| (pair(a), pair(b)));
        let (start, control) = parts.next().unwrap_or_default();
        let rest = Vec::from_iter(parts.map(|(control, end)| format!("{control} {end}")));
        format!("M{start} C{control} {}", rest.join(" S"))
    }

    /// Where the edge arrives, and a point that it comes from.
    pub(super) fn tip(&self) -> (Point, Point) {
        let (control, end) = self.points[self.points.len() - 1];
        if self.reversed {
            self.points[0]
        } else {
            (end, control)
        }
    }

    /// The corners of an arrowhead of this length.
    pub(super) fn head(&self, length: f64) -> String {
        let (tip, control) = self.tip();
        let back = control.sub(tip);
        let back = back.scale(length / back.length().max(f64::EPSILON));
        let (base, side) = (tip.add(back), Point::new(-back.y, back.x).scale(0.5));
        [tip, base.add(side), base.sub(side)].map(pair).join(" ")
    }
}

impl Canvas {
    /// Draws an edge that leaves the right side of a node and comes back. The crate's own are cramped.
    pub(super) fn draw_loop(&mut self, side: Point, label: &str, look: &StyleAttr) {
        let at = |x, y| side.add(Point::new(x, y));
        let path = [
            (at(0.0, 9.0), at(34.0, 22.0)),
            (at(34.0, -22.0), at(0.0, -9.0)),
        ];
        self.draw_arrow(&path, false, (false, true), look, None, "");
        let half = (label.len() * look.font_size) as f64 / 2.0;
        self.draw_text(at(32.0 + half, 0.0), label, look);
    }

    /// The left, top, width and height of all that was drawn.
    pub(super) fn bounds(&self) -> (f64, f64, f64, f64) {
        let span = |axis: fn(&Point) -> f64| {
            let values = self.extremes.iter().map(axis);
            let least = values.clone().reduce(f64::min).unwrap_or(0.0) - MARGIN;
            (
                least,
                values.reduce(f64::max).unwrap_or(0.0) + MARGIN - least,
            )
        };
        let ((left, width), (top, height)) = (span(|it| it.x), span(|it| it.y));
        (left, top, width, height)
    }
}

impl RenderBackend for Canvas {
    fn draw_rect(
        &mut self,
        corner: Point,
        size: Point,
        _: &StyleAttr,
        _: Option<String>,
        _: Option<ClipHandle>,
    ) {
        self.boxes.push(corner);
        self.extremes.extend([corner, corner.add(size)]);
    }

    fn draw_text(&mut self, middle: Point, text: &str, look: &StyleAttr) {
        if !text.trim().is_empty() {
            let half = Point::new((text.len() * look.font_size) as f64 / 2.0, 0.0);
            self.labels.push((middle, text.to_owned()));
            self.extremes.extend([middle.sub(half), middle.add(half)]);
        }
    }

    fn draw_arrow(
        &mut self,
        path: &[(Point, Point)],
        _: bool,
        (reversed, _): (bool, bool),
        _: &StyleAttr,
        _: Option<String>,
        _: &str,
    ) {
        let points = path.to_vec();
        self.extremes.extend(points.iter().map(|pair| pair.1));
        self.curves.push(Curve { points, reversed });
    }

    fn draw_line(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn draw_circle(&mut self, _: Point, _: Point, _: &StyleAttr, _: Option<String>) {}

    fn create_clip(&mut self, _: Point, _: Point, _: usize) -> ClipHandle {
        0
    }
}
