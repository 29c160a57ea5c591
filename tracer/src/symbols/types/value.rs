//! What is known of a register's contents, and how two pieces of such knowledge combine.

use super::access::Unknown;
use super::layout::{Shape, TypeId, Types};
use super::routes::Label;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown(Unknown),
    /// A call may have destroyed it, so correct code does not use it on this path.
    Dead,
    /// A null pointer, or an index before the first round of its loop.
    Zero,
    /// Some multiple of this: an index that has been scaled.
    Multiple(u64),
    Pointer(Pointer),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub base: Base,
    pub offset: i64,
    /// Some multiple of this is added to the offset.
    pub stride: Option<u64>,
}

/// What a pointer's offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Object(TypeId),
    /// The function's canonical frame address.
    Frame,
    /// Address 0 of the binary.
    Static,
}

impl Value {
    pub const fn pointer(base: Base, offset: i64) -> Self {
        Self::Pointer(Pointer {
            base,
            offset,
            stride: None,
        })
    }

    /// Where in the frame it points, if that is fixed.
    pub fn frame_offset(self) -> Option<i64> {
        match self {
            Self::Pointer(Pointer {
                base: Base::Frame,
                offset,
                stride: None,
            }) => Some(offset),
            _ => None,
        }
    }

    /// Why it leads to no type, if it is no pointer.
    pub fn reason(self) -> Unknown {
        match self {
            Self::Unknown(why) => why,
            Self::Dead => Unknown::AfterCall,
            Self::Zero | Self::Multiple(_) | Self::Pointer(_) => Unknown::Overwritten,
        }
    }

    /// `self + index * scale + displacement`.
    pub fn plus(self, index: Self, scale: u64, displacement: i64) -> Self {
        let step = match (self, index) {
            (Self::Pointer(_), Self::Pointer(_)) if scale == 1 => {
                return Self::Unknown(Unknown::ConflictingTypes);
            }
            (_, Self::Pointer(_)) if scale == 1 => return index.plus(self, 1, displacement),
            (_, Self::Zero) => 0,
            (_, Self::Multiple(factor)) => factor.saturating_mul(scale),
            _ => scale,
        };
        let multiple = |factor| match gcd(gcd(factor, step), displacement.unsigned_abs()) {
            0 => Self::Zero,
            1 => Self::Unknown(index.reason()),
            factor => Self::Multiple(factor),
        };
        match self {
            Self::Pointer(pointer) => Self::Pointer(Pointer {
                base: pointer.base,
                offset: pointer.offset.wrapping_add(displacement),
                stride: common_stride(pointer.stride, (step != 0).then_some(step)),
            }),
            Self::Zero => multiple(0),
            Self::Multiple(factor) => multiple(factor),
            Self::Unknown(_) | Self::Dead => Self::Unknown(self.reason()),
        }
    }

    /// What holds on both of two paths.
    pub fn join(self, other: Self, types: &Types) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Dead, it) | (it, Self::Dead) | (Self::Zero, it) | (it, Self::Zero) => it,
            (Self::Unknown(a), Self::Unknown(b)) => Self::Unknown(a.max(b)),
            (Self::Unknown(why), _) | (_, Self::Unknown(why)) => Self::Unknown(why),
            (Self::Pointer(a), Self::Pointer(b)) => {
                let joined = a.join(b, types).or_else(|| b.join(a, types));
                joined.map_or(Self::Unknown(Unknown::ConflictingTypes), Self::Pointer)
            }
            (Self::Multiple(a), Self::Multiple(b)) if gcd(a, b) > 1 => Self::Multiple(gcd(a, b)),
            _ => Self::Unknown(Unknown::Overwritten),
        }
    }

    /// What to believe when DWARF says that this points `offset` bytes into a `ty`. That wins, unless
    /// it is a narrower view of what has been tracked.
    pub fn declared_as(self, ty: TypeId, offset: i64, types: &Types) -> Self {
        let declared = Self::pointer(Base::Object(ty), offset);
        let Self::Pointer(tracked) = self else {
            return declared;
        };
        let Base::Object(outer) = tracked.base else {
            return self;
        };
        if self == declared || types.are_same(outer, ty) {
            return declared;
        }
        let is_narrower = match (&types.get(ty).shape, &types.get(outer).shape) {
            (Shape::Opaque, _) => true,
            (Shape::Scalar, Shape::Aggregate(_)) => !types.routes(outer, tracked.offset).is_empty(),
            _ => types.embeds(outer, tracked.offset.wrapping_sub(offset), ty),
        };
        if is_narrower { self } else { declared }
    }
}

impl Pointer {
    /// This pointer, widened so that it stands for `other` too.
    fn join(self, other: Self, types: &Types) -> Option<Self> {
        let widened = |step| Self {
            stride: common_stride(common_stride(self.stride, other.stride), step),
            ..self
        };
        if (self.base, self.offset) == (other.base, other.offset) {
            return Some(widened(None));
        }
        let (Base::Object(ty), Base::Object(other_ty)) = (self.base, other.base) else {
            return None;
        };
        if !types.are_same(ty, other_ty) {
            let is_part = types.embeds(other_ty, other.offset.wrapping_sub(self.offset), ty);
            return (is_part || other_ty == TypeId::VOID).then_some(self);
        }
        // A loop has moved it, from one object to the next or along an array in one.
        let (distance, size) = (self.offset.abs_diff(other.offset), types.get(ty).size);
        if distance.is_multiple_of(size) {
            return Some(widened((distance != 0).then_some(size)));
        }
        let routes = types.routes(ty, self.offset);
        let mut nestings = routes.iter().flat_map(|route| route.0.array_windows());
        nestings.find_map(|[array, element]| {
            let reach = array.size.saturating_add(element.size);
            let is_near =
                array.size <= element.size || other.offset.abs_diff(array.offset as i64) <= reach;
            let walks = matches!(element.label, Label::Element(_))
                && distance.is_multiple_of(element.size)
                && other.offset >= (array.offset as i64).saturating_sub_unsigned(element.size);
            (walks && is_near).then(|| widened(Some(element.size)))
        })
    }
}

fn common_stride(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).reduce(gcd)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
