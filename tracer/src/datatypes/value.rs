//! What is known of a register's contents, and how two pieces of such knowledge combine.

use super::access::Unknown;
use super::layout::Label;
use super::layout::{Shape, TypeId, Types};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Pointer(Pointer),
    /// A value that is not a typed pointer. It can still serve as an index.
    Number(Number),
    /// A call may have destroyed it, so correct code does not use it on this path.
    Dead,
    /// The register still has the caller's value, which correct code only saves and restores.
    Saved,
}

/// `addend` plus some multiple of `factor`. With a factor of 0 that is a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Number {
    factor: u64,
    addend: i64,
    /// Why it has no type, should it be used as an address.
    why: Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    pub base: Base,
    pub offset: i64,
    /// Some multiple of this is added to the offset.
    pub stride: Option<u64>,
}

/// What a pointer's offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Object(TypeId),
    /// The function's canonical frame address.
    Frame,
    /// Address 0 of the binary.
    Static,
}

impl Value {
    pub(super) const ZERO: Self = Self::constant(0);

    pub(super) const fn constant(addend: i64) -> Self {
        Self::Number(Number {
            factor: 0,
            addend,
            why: Unknown::Overwritten,
        })
    }

    pub(super) const fn unknown(why: Unknown) -> Self {
        Self::Number(Number {
            factor: 1,
            addend: 0,
            why,
        })
    }

    pub(super) const fn pointer(base: Base, offset: i64) -> Self {
        Self::Pointer(Pointer {
            base,
            offset,
            stride: None,
        })
    }

    /// Where in the frame it points, if that is fixed.
    pub(super) fn frame_offset(self) -> Option<i64> {
        match self {
            Self::Pointer(Pointer {
                base: Base::Frame,
                offset,
                stride: None,
            }) => Some(offset),
            _ => None,
        }
    }

    pub(super) fn as_constant(self) -> Option<i64> {
        let Number { factor, addend, .. } = self.as_number();
        (factor == 0).then_some(addend)
    }

    /// If the value is not a pointer, the reason to report for an access through it.
    pub(super) fn reason(self) -> Unknown {
        self.as_number().why
    }

    fn as_number(self) -> Number {
        let why = match self {
            Self::Number(number) => return number,
            Self::Pointer(_) => Unknown::Overwritten,
            Self::Dead => Unknown::AfterCall,
            Self::Saved => Unknown::NoVariable,
        };
        Number {
            factor: 1,
            addend: 0,
            why,
        }
    }

    pub(super) fn times(self, scale: u64) -> Self {
        let Number { factor, addend, .. } = self.as_number();
        match scale {
            1 => self,
            _ => Self::Number(Number {
                factor: factor.saturating_mul(scale),
                addend: addend.wrapping_mul(scale as i64),
                why: Unknown::Overwritten,
            }),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        match (self, other) {
            (it, Self::ZERO) | (Self::ZERO, it) => it,
            (Self::Pointer(_), Self::Pointer(_)) => Self::unknown(Unknown::ConflictingTypes),
            (Self::Pointer(pointer), index) | (index, Self::Pointer(pointer)) => {
                let Number { factor, addend, .. } = index.as_number();
                // Compilers fold an array's offset into its index. What is taken away, as in
                // `array[i - 1]`, is the program's own doing and leaves the index in the array.
                let addend = if factor == 0 { addend } else { addend.max(0) };
                Self::Pointer(Pointer {
                    base: pointer.base,
                    offset: pointer.offset.wrapping_add(addend),
                    stride: common_stride(pointer.stride, (factor != 0).then_some(factor)),
                })
            }
            _ => {
                let (a, b) = (self.as_number(), other.as_number());
                Self::Number(Number {
                    factor: gcd(a.factor, b.factor),
                    addend: a.addend.wrapping_add(b.addend),
                    // Of the two operands, the one that was not scaled is taken to be the address.
                    why: if b.factor == 1 && a.factor != 1 {
                        b.why
                    } else {
                        a.why
                    },
                })
            }
        }
    }

    /// Joins the values from two paths of the code, and keeps only what is true on both.
    pub(super) fn join(self, other: Self, types: &Types) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Dead, it) | (it, Self::Dead) | (Self::Saved, it) | (it, Self::Saved) => it,
            (Self::Pointer(a), Self::Pointer(b)) => {
                let joined = a.join(b, types).or_else(|| b.join(a, types));
                joined.map_or(Self::unknown(Unknown::ConflictingTypes), Self::Pointer)
            }
            (it @ Self::Pointer(_), Self::ZERO) | (Self::ZERO, it @ Self::Pointer(_)) => it,
            (Self::Pointer(_), it) | (it, Self::Pointer(_)) => Self::unknown(it.reason()),
            (Self::Number(a), Self::Number(b)) => Self::Number(Number {
                factor: gcd(gcd(a.factor, b.factor), a.addend.abs_diff(b.addend)),
                // Once a value varies, its addend is kept fixed. Otherwise the analysis of a loop
                // that counts down would never end.
                addend: if a.factor == 0 {
                    a.addend.min(b.addend)
                } else {
                    a.addend
                },
                why: match (a.factor, b.factor) {
                    (0, _) => b.why,
                    (_, 0) => a.why,
                    _ => a.why.max(b.why),
                },
            }),
        }
    }

    /// What to believe when DWARF says that this points `offset` bytes into a `ty`. That wins, unless
    /// it is a narrower view of what has been tracked.
    pub(super) fn declared_as(self, ty: TypeId, offset: i64, types: &Types) -> Self {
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
    /// Generalizes this pointer, so that it describes `other` too.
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
            // A pointer to `void` or to bytes can be to anything, and so contradicts nothing.
            let other_type = types.get(other_ty);
            let is_bytes = matches!(other_type.shape, Shape::Scalar) && other_type.size == 1;
            let is_generic = other_ty == TypeId::VOID || is_bytes && ty != TypeId::VOID;
            return (is_part || is_generic).then_some(self);
        }
        // A loop has moved the pointer, either from one object to the next or along an array in
        // one.
        let (distance, size) = (self.offset.abs_diff(other.offset), types.get(ty).size);
        if distance.is_multiple_of(self.stride.unwrap_or(0)) {
            return Some(widened(None));
        }
        if distance.is_multiple_of(size) {
            return Some(widened(Some(size)));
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
