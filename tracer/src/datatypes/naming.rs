//! Puts a name to the member that an access touches.

use std::fmt::Write;

use super::access::{Access, CACHE_LINE, Result, Unknown};
use super::layout::{Label, Part, Route};
use super::layout::{Shape, TypeId, Types};

/// How many of the members that share a place are listed.
const MAX_ALTERNATIVES: usize = 8;

/// One member that an access may be to. A union gives several.
struct Candidate {
    whole: TypeId,
    /// The steps to the member, such as `.queue` and `[3]`.
    steps: Vec<String>,
    offset: u64,
    size: u64,
    has_varying_index: bool,
}

/// Describes `size` bytes at `offset` in `ty`. A `stride` says that a multiple of it is added.
pub(super) fn describe(
    types: &Types,
    ty: TypeId,
    offset: i64,
    size: u64,
    stride: Option<u64>,
) -> Result<Access> {
    if matches!(types.get(ty).shape, Shape::Opaque) {
        return Err(Unknown::OpaquePointer);
    }
    let routes = types.routes(ty, offset);
    // In a union, the size of the access and its index rule out some of the members.
    let fit = |route: &Route| {
        let leaf = route.leaf();
        let has_index = route.elements().next().is_some();
        let is_exact = (leaf.offset, leaf.size) == (offset as u64, size);
        (has_index && stride.is_some(), is_exact)
    };
    let best = routes.iter().map(fit).max();
    let fitting = routes.iter().filter(|route| Some(fit(route)) == best);
    let candidates = Vec::from_iter(fitting.map(|route| Candidate::of(types, route, stride)));
    let first = candidates.first().ok_or(Unknown::NoMember)?;
    Ok(Access {
        type_name: types.get(first.whole).name.clone(),
        member: path(&candidates),
        variable: None,
        offset: first.offset,
        size: first.size,
        cache_line: (!first.has_varying_index).then_some(first.offset / CACHE_LINE),
    })
}

impl Candidate {
    fn of(types: &Types, Route(parts): &Route, stride: Option<u64>) -> Self {
        let is_element = |part: &&Part| matches!(part.label, Label::Element(_));
        let outer_arrays = parts[1..].iter().take_while(is_element).count();
        let (whole, inner) = (&parts[outer_arrays], &parts[outer_arrays + 1..]);
        // If the stride is a multiple of the type's size, the index picks an object and not a
        // member.
        let is_flexible = parts[parts.len() - 1].offset - whole.offset >= whole.size;
        let varies = stride.is_some_and(|stride| is_flexible || !stride.is_multiple_of(whole.size));
        let mut candidate = Self {
            whole: whole.ty,
            steps: Vec::new(),
            offset: 0,
            size: whole.size,
            has_varying_index: false,
        };
        let mut outer = whole;
        for part in inner {
            if matches!(&types.get(outer.ty).shape, Shape::Aggregate(it) if it.is_wrapper) {
                break;
            }
            let mut distance = part.offset - outer.offset;
            match &part.label {
                Label::Nameless => {}
                Label::Member(name) => candidate.steps.push(format!(".{name}")),
                Label::Element(_) if varies => {
                    candidate.steps.push("[]".into());
                    (candidate.has_varying_index, distance) = (true, 0);
                }
                Label::Element(index) => candidate.steps.push(format!("[{index}]")),
            }
            candidate.offset += distance;
            (candidate.size, outer) = (part.size, part);
        }
        candidate
    }
}

/// The steps that all candidates share, and then where they part: `value.{integer,real}`.
fn path(candidates: &[Candidate]) -> Option<String> {
    let steps = &candidates.first()?.steps;
    let is_shared = |at: &usize| {
        candidates
            .iter()
            .all(|it| it.steps.get(*at) == steps.get(*at))
    };
    let shared = (0..steps.len()).take_while(is_shared).count();
    let mut path = steps[..shared].concat();
    let next = candidates.iter().filter_map(|it| it.steps.get(shared));
    let mut alternatives = Vec::from_iter(next.map(|step| step.trim_start_matches('.')));
    alternatives.dedup();
    if alternatives.len() > MAX_ALTERNATIVES {
        alternatives.splice(MAX_ALTERNATIVES.., ["..."]);
    }
    if !alternatives.is_empty() {
        // Writing to a string cannot fail.
        let _ = write!(path, ".{{{}}}", alternatives.join(","));
    }
    path.strip_prefix('.').map(str::to_owned)
}
