//! Tables of symbols, and their names.

pub(super) mod demangle;
pub(super) mod kallsyms;
pub(super) mod name_list;
pub(super) mod name_path;
pub(super) mod table;
