//! What a load or store touches, or why that is not known.

use std::fmt;

use serde::Serialize;

/// The bytes in a cache line.
pub(crate) const CACHE_LINE: u64 = 64;

/// The data that an instruction touches. The fields are the keys of its JSON. All text is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Access {
    /// The outermost type that is known to hold the data. An array counts as its element.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The path to the member, such as `queue.slots[].key`. A scalar has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// The name of a global or stack variable that has no members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variable: Option<String>,
    /// Bytes from the start of the type to the member. An index that varies counts as 0.
    pub offset: u64,
    /// The member's size in bytes.
    pub size: u64,
    /// Which cache line of the type holds `offset`. It is unknown if that depends on an array
    /// index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_line: Option<u64>,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.type_name)?;
        match (&self.member, &self.variable) {
            (Some(member), _) => write!(f, ".{member} +{:#x}", self.offset),
            (None, Some(variable)) => write!(f, " {variable}"),
            (None, None) => Ok(()),
        }
    }
}

/// Why no type is known. If two paths of the code have different reasons, the one that comes later
/// in this list is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Unknown {
    /// The instruction neither loads nor stores.
    NoAccess,
    /// The code cannot be read.
    NoCode,
    /// The code is neither x86-64 nor arm64.
    OtherArchitecture,
    /// DWARF describes no function there.
    NoDebugInfo,
    /// The DWARF is damaged, or it or the function is past a limit.
    BadDebugInfo,
    /// Several instructions can have run before an imprecise sample, and they touch different data.
    AmbiguousSkid,
    /// A stack slot that belongs to no variable: a saved register, a spill or an argument.
    StackTemporary,
    /// Thread-local storage.
    ThreadLocal,
    /// Static data that belongs to no variable: a literal, a jump table or the GOT.
    UnnamedStatic,
    /// No variable leads to the address.
    NoVariable,
    /// The address was left in its register by a call.
    AfterCall,
    /// The address comes from an instruction that types are not followed through.
    Overwritten,
    /// The pointer is to `void`, or to a type that is never defined.
    OpaquePointer,
    /// The type has no member at the offset.
    NoMember,
    /// The paths that lead there give the address different types.
    ConflictingTypes,
}

impl Unknown {
    /// The name in JSON.
    pub(crate) const fn name(self) -> &'static str {
        self.words().0
    }

    /// A few words for people.
    pub(crate) const fn describe(self) -> &'static str {
        self.words().1
    }

    const fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NoAccess => ("no_access", "no load or store"),
            Self::NoCode => ("no_code", "the code cannot be read"),
            Self::OtherArchitecture => ("other_architecture", "neither x86-64 nor arm64"),
            Self::NoDebugInfo => ("no_debug_info", "no debug information; build with -g"),
            Self::BadDebugInfo => ("bad_debug_info", "damaged or oversized debug information"),
            Self::AmbiguousSkid => ("ambiguous_skid", "several instructions can have run before"),
            Self::StackTemporary => ("stack_temporary", "a saved register or stack temporary"),
            Self::ThreadLocal => ("thread_local", "thread-local storage"),
            Self::UnnamedStatic => ("unnamed_static", "a literal, a jump table or the GOT"),
            Self::NoVariable => ("no_variable", "no variable leads to the address"),
            Self::AfterCall => ("after_call", "the address comes from a call"),
            Self::Overwritten => ("overwritten", "the register was overwritten"),
            Self::OpaquePointer => ("opaque_pointer", "a pointer to void or an undefined type"),
            Self::NoMember => ("no_member", "the type has no member at the offset"),
            Self::ConflictingTypes => ("conflicting_types", "paths give different types"),
        }
    }
}

impl From<gimli::Error> for Unknown {
    fn from(_: gimli::Error) -> Self {
        Self::BadDebugInfo
    }
}

pub(super) type Result<T> = std::result::Result<T, Unknown>;
