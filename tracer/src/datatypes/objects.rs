//! Finds the object that a pointer leads into: a global, a variable on the stack, or its own type.

use super::access::{Access, Result, Unknown};
use super::entries::EntryId;
use super::layout::{Shape, TypeId, Types};
use super::naming;
use super::value::{Base, Pointer};
use super::variables::Object;
use crate::model::Vaddr;

/// A place within a type.
#[derive(Clone, Copy)]
pub(super) struct TypeOffset {
    pub ty: TypeId,
    pub offset: i64,
    stride: Option<u64>,
    variable: Option<EntryId>,
}

impl TypeOffset {
    /// Where `pointer` leads. `on_stack` are the frame's objects with their offsets, smallest first.
    pub(super) fn of(types: &Types, pointer: Pointer, on_stack: &[(i64, Object)]) -> Result<Self> {
        let Pointer {
            base,
            offset,
            stride,
        } = pointer;
        let at = |offset: i64| {
            let (start, object) = match base {
                Base::Object(ty) => (0, Object::behind_pointer(types, ty)),
                Base::Static => global_at(types, offset).ok_or(Unknown::UnnamedStatic)?,
                Base::Frame => local_at(types, offset, on_stack).ok_or(Unknown::StackTemporary)?,
            };
            Ok(Self {
                ty: object.ty,
                offset: offset.wrapping_sub(start).wrapping_add(object.offset),
                stride,
                variable: object.variable,
            })
        };
        let Some(stride) = stride else {
            return at(offset).map(|spot| spot.among_scalars(types));
        };
        let in_array = |offset, fits: &dyn Fn(u64) -> bool| {
            let spot = at(offset).ok()?;
            types
                .is_in_array(spot.ty, spot.offset, fits)
                .then_some(spot)
        };
        // The tracked stride may be only a factor of the real one.
        let may_fit = |size: u64| size.is_multiple_of(stride);
        // Compilers fold the `- 1` of `array[i - 1]` into the displacement.
        let next = offset.wrapping_add_unsigned(stride);
        let found = in_array(offset, &may_fit).or_else(|| in_array(next, &|size| size == stride));
        found.map_or_else(|| at(offset)?.among_objects(types, stride), Ok)
    }

    /// A pointer to a scalar may point to the first element of an array.
    fn among_scalars(mut self, types: &Types) -> Self {
        let ty = types.get(self.ty);
        if matches!(ty.shape, Shape::Scalar | Shape::Pointer(_)) {
            self.offset = self.offset.checked_rem_euclid(ty.size as i64).unwrap_or(0);
        }
        self
    }

    /// With no array to move along, the index moves from one whole object to the next.
    fn among_objects(self, types: &Types, stride: u64) -> Result<Self> {
        let ty = types.get(self.ty);
        // The tracked stride may be only a factor of the real one. It is accepted if the type has
        // no other array that it could index.
        let may_fit = || {
            stride > 1
                && ty.size.is_multiple_of(stride)
                && self.offset.unsigned_abs() < ty.size
                && !types.has_array(self.ty, 0)
        };
        let fits = stride.is_multiple_of(ty.size) || may_fit();
        match ty.shape {
            Shape::Opaque => Err(Unknown::OpaquePointer),
            _ if self.variable.is_some() => Err(Unknown::NoMember),
            Shape::Aggregate(_) if !fits => Err(Unknown::NoMember),
            _ => Ok(Self {
                offset: self.offset.checked_rem_euclid(ty.size as i64).unwrap_or(0),
                stride: None,
                ..self
            }),
        }
    }

    /// Describes an access of `size` bytes here.
    pub(super) fn describe(self, types: &Types, size: u64) -> Result<Access> {
        let mut access = naming::describe(types, self.ty, self.offset, size, self.stride)?;
        if access.member.is_none() {
            access.variable = self.variable_name(types);
        }
        Ok(access)
    }

    pub(super) fn variable_name(self, types: &Types) -> Option<String> {
        let variable = types.index.entries.get(self.variable?).ok()?;
        variable.holder_of(gimli::DW_AT_name)?.name()
    }
}

/// The object that holds an offset in the frame, and its own offset.
fn local_at(types: &Types, offset: i64, on_stack: &[(i64, Object)]) -> Option<(i64, Object)> {
    let holders = on_stack
        .iter()
        .filter(|(start, it)| it.holds(offset.wrapping_sub(*start)));
    let origin = |(start, object): (i64, Object)| start.wrapping_sub(object.offset);
    // Variables can share a stack slot. The larger one is chosen only if the smaller is a part of
    // it.
    holders.copied().reduce(
        |smaller, larger| match (smaller.1.variable, larger.1.variable) {
            (None, _) => larger,
            (Some(_), None) => smaller,
            _ if types.embeds(
                larger.1.ty,
                origin(smaller).wrapping_sub(origin(larger)),
                smaller.1.ty,
            ) =>
            {
                larger
            }
            _ => smaller,
        },
    )
}

/// The global that holds an address, and its own address.
pub(super) fn global_at(types: &Types, address: i64) -> Option<(i64, Object)> {
    let global = types.index.global_before(Vaddr(address as u64))?;
    let variable = types.index.entries.get(global.variable).ok()?;
    let (start, object) = (
        global.address.0 as i64,
        Object::of(types, &variable, global.piece),
    );
    object
        .holds(address.wrapping_sub(start))
        .then_some((start, object))
}
