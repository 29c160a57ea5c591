//! Finds what lies at an offset in a type.

use std::rc::Rc;

use super::entries::MAX_DEPTH;
use super::layout::{Label, POINTER_SIZE, Part, Route, Routes, Shape, TypeId, Types};

/// Nested unions give many routes to one byte. These constants limit the routes that are kept and
/// the parts that are tried.
const MAX_ROUTES: usize = 64;
const MAX_VISITS: usize = 4096;

impl Types {
    /// The routes to the byte at `offset`. Padding has none, and a union or bit field has several.
    pub(super) fn routes(&self, ty: TypeId, offset: i64) -> Routes {
        let Ok(offset) = u64::try_from(offset) else {
            return Rc::default();
        };
        if let Some(known) = self.routes.borrow().get(&(ty, offset)) {
            return known.clone();
        }
        let mut search = Search {
            types: self,
            offset,
            parts: Vec::new(),
            found: Vec::new(),
            visits: 0,
        };
        let whole = Part {
            label: Label::Nameless,
            ty,
            offset: 0,
            size: self.get(ty).size,
        };
        search.enter(whole, true);
        let found = Routes::from(search.found);
        self.routes.borrow_mut().insert((ty, offset), found.clone());
        found
    }

    /// What the pointer at `offset` points to. In a union, all pointers there must agree.
    pub(super) fn pointee_at(&self, ty: TypeId, offset: i64) -> Option<TypeId> {
        let pointee = |route: &Route| {
            let leaf = route.leaf();
            let Shape::Pointer(declared) = self.get(leaf.ty).shape else {
                return None;
            };
            let meant = route
                .0
                .iter()
                .find_map(|part| match &self.get(part.ty).shape {
                    Shape::Aggregate(aggregate) => aggregate.pointee,
                    _ => None,
                });
            let is_whole = (leaf.offset, leaf.size) == (offset as u64, POINTER_SIZE);
            is_whole.then(|| self.resolve(meant.or(declared)))
        };
        let routes = self.routes(ty, offset);
        let mut pointees = routes.iter().filter_map(pointee);
        let first = pointees.next()?;
        let agree = pointees.all(|other| self.are_same(first, other));
        agree.then_some(first)
    }

    /// Whether an `inner` starts at `offset` in an `outer`.
    pub(super) fn embeds(&self, outer: TypeId, offset: i64, inner: TypeId) -> bool {
        let is_it = |part: &Part| part.offset == offset as u64 && self.are_same(part.ty, inner);
        let routes = self.routes(outer, offset);
        routes.iter().flat_map(|route| &route.0).any(is_it)
    }

    /// `depth` counts the types around this one. Past the limit on depth, an array is assumed.
    pub(super) fn has_array(&self, ty: TypeId, depth: usize) -> bool {
        match &self.get(ty).shape {
            _ if depth == MAX_DEPTH || self.index.entries.spend(1).is_err() => true,
            Shape::Array { .. } => true,
            Shape::Aggregate(aggregate) => {
                let mut members = aggregate.members.iter();
                members.any(|member| self.has_array(self.resolve(member.declared), depth + 1))
            }
            _ => false,
        }
    }

    /// Whether `offset` is in an array whose elements have a size that `fits`.
    pub(super) fn is_in_array(&self, ty: TypeId, offset: i64, fits: impl Fn(u64) -> bool) -> bool {
        let routes = self.routes(ty, offset);
        routes
            .iter()
            .flat_map(Route::elements)
            .any(|element| fits(element.size))
    }
}

struct Search<'a> {
    types: &'a Types,
    offset: u64,
    parts: Vec<Part>,
    found: Vec<Route>,
    visits: usize,
}

impl Search<'_> {
    /// `part` starts at or before the byte. If it `is_last` in its type, an array in it may extend
    /// past the type's end.
    fn enter(&mut self, part: Part, is_last: bool) {
        self.visits += 1;
        let (start, within) = (part.offset, self.offset - part.offset);
        let holds_byte = within < part.size;
        let is_spent = self.parts.len() == MAX_DEPTH
            || self.found.len() == MAX_ROUTES
            || self.visits > MAX_VISITS
            || self.types.index.entries.spend(1).is_err();
        if is_spent || !(holds_byte || is_last) {
            return;
        }
        let ty = self.types.get(part.ty);
        self.parts.push(part);
        match &ty.shape {
            Shape::Opaque | Shape::Scalar | Shape::Pointer(_) if holds_byte => {
                let _ = self.types.index.entries.spend(size_of_val(&self.parts[..]));
                self.found.push(Route(self.parts.clone()));
            }
            // Older C declares a flexible array with one element.
            &Shape::Array { element, count } if holds_byte || count.is_none_or(|it| it <= 1) => {
                let size = self.types.get(element).size;
                if let Some(index) = within.checked_div(size) {
                    let part = Part {
                        label: Label::Element(index),
                        ty: element,
                        offset: start + index * size,
                        size,
                    };
                    self.enter(part, false);
                }
            }
            Shape::Aggregate(aggregate) => {
                let members = &aggregate.members;
                let _ = self.types.index.entries.spend(members.len());
                let before = members.iter().filter(|member| member.offset <= within);
                let last = members.iter().map(|member| member.offset).max();
                for member in before {
                    let ty = self.types.resolve(member.declared);
                    let part = Part {
                        label: member.name.clone().map_or(Label::Nameless, Label::Member),
                        ty,
                        offset: start + member.offset,
                        size: member.bit_field_size.unwrap_or(self.types.get(ty).size),
                    };
                    if within - member.offset < part.size || Some(member.offset) == last {
                        self.enter(part, is_last && Some(member.offset) == last);
                    }
                }
            }
            _ => {}
        }
        self.parts.pop();
    }
}
