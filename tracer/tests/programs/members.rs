//! As members.c, for what Rust adds.

#[repr(C)]
pub struct Node {
    pub id: u64,
    pub next: Option<Box<Node>>,
    pub points: Vec<Point>,
}

#[repr(C)]
pub struct Point {
    pub x: u32,
    pub y: u32,
}

#[repr(C, u64)]
pub enum Shape {
    Empty,
    Circle { radius: u64 },
}

// list: members::Node.id +0x0; members::Node.next +0x8
#[unsafe(no_mangle)]
pub fn list(mut node: &Node) -> u64 {
    let mut sum = node.id;
    while let Some(next) = &node.next {
        node = next;
        sum ^= node.id;
    }
    sum
}

// slice: members::Point.y +0x4
#[unsafe(no_mangle)]
pub fn slice(points: &[Point], index: usize) -> u32 {
    points.get(index).map_or(0, |point| point.y)
}

// vector: members::Node.points.buf.inner.ptr +0x18; members::Node.points.len +0x20; members::Point.y +0x4
#[unsafe(no_mangle)]
pub fn vector(node: &Node, index: usize) -> u32 {
    node.points.get(index).map_or(0, |point| point.y)
}

// variant: members::Shape.<tag> +0x0; members::Shape.Circle.radius +0x8
#[unsafe(no_mangle)]
pub fn variant(shape: &Shape) -> u64 {
    match shape {
        Shape::Empty => 1,
        Shape::Circle { radius } => radius / 3,
    }
}
