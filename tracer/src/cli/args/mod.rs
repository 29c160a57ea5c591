//! The flags that several commands share, and the parsers of their values.

pub(super) mod filters;
pub(super) mod inputs;
pub(super) mod labels;
pub(super) mod moments;
pub(super) mod selection;
pub(super) mod sort;
pub(super) mod source_options;
pub(super) mod symbol_options;
pub(super) mod values;
