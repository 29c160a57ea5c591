//! Checks that fail to compile when a type has changed.

use std::marker::PhantomData;

/// Gives the exact type of a value. A plain `let` would accept any type that coerces.
pub fn type_of<T>(_: &T) -> PhantomData<T> {
    PhantomData
}

/// The struct has these public fields, among private ones.
macro_rules! some_fields {
    ($struct:ty { $($field:tt: $type:ty),* $(,)? }) => {
        let _ = |it: &$struct| {
            $(let _: std::marker::PhantomData<$type> = $crate::api::checks::type_of(&it.$field);)*
        };
    };
}

/// The struct has exactly these fields, so a literal can build it.
macro_rules! all_fields {
    ($name:ident $(<$lifetime:lifetime>)? { $($field:ident: $type:ty),* $(,)? }) => {
        some_fields!($name $(<$lifetime>)? { $($field: $type),* });
        let _ = |$($field: $type),*| $name { $($field),* };
    };
}

/// The enum has exactly these variants, so a `match` needs no other arm.
macro_rules! all_variants {
    ($name:ident { $($variant:ident $(($($tuple:tt)*))? $({$($fields:tt)*})?),* $(,)? }) => {
        let _ = |it: $name| match it {
            $($name::$variant { .. } => {})*
        };
        $(variant!($name $variant $(($($tuple)*))? $({$($fields)*})?);)*
    };
}

macro_rules! variant {
    ($name:ident $variant:ident) => {
        let _: $name = $name::$variant;
    };
    ($name:ident $variant:ident ($($type:ty),*)) => {
        let _: fn($($type),*) -> $name = $name::$variant;
    };
    ($name:ident $variant:ident { $($field:ident: $type:ty),* }) => {
        let _ = |$($field: $type),*| $name::$variant { $($field),* };
    };
}

/// The type implements each of these traits.
macro_rules! implements {
    ($type:ty: $($trait:path),* $(,)?) => {{
        fn check<T: ?Sized $(+ $trait)*>() {}
        check::<$type>();
    }};
}
