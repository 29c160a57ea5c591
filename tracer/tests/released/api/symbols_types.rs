//! `tracer::symbols::types` as it was released.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::Range;

use serde::Serialize;
use tracer::model::FileOffset;
use tracer::symbols::Binary;
use tracer::symbols::types::{Access, DataTypes, Unknown};

fn access() {
    all_fields!(Access {
        type_name: String,
        member: Option<String>,
        variable: Option<String>,
        offset: u64,
        size: u64,
        cache_line: Option<u64>,
    });
    implements!(Access:
        Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display, Send, Sync,
    );
}

fn data_types() {
    implements!(DataTypes: Default);
    let _: fn(&mut DataTypes, &Binary, FileOffset) -> Result<Access, Unknown> = DataTypes::at;
    let _: fn(&mut DataTypes, &Binary, FileOffset) -> Result<Access, Unknown> = DataTypes::before;
    let _: fn(&mut DataTypes, &Binary, Range<FileOffset>) -> Vec<(FileOffset, Access)> =
        DataTypes::accesses;
}

fn unknown() {
    all_variants!(Unknown {
        NoAccess,
        NoCode,
        OtherArchitecture,
        NoDebugInfo,
        BadDebugInfo,
        AmbiguousSkid,
        StackTemporary,
        ThreadLocal,
        UnnamedStatic,
        NoVariable,
        AfterCall,
        Overwritten,
        OpaquePointer,
        NoMember,
        ConflictingTypes,
    });
    implements!(Unknown:
        Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, From<gimli::Error>, Send, Sync,
    );
    const fn name(this: Unknown) -> &'static str {
        Unknown::name(this)
    }
    const fn describe(this: Unknown) -> &'static str {
        Unknown::describe(this)
    }
}
