//! Looks for a binary's files: on this machine, in caches and stores, and on debuginfod servers.

pub(super) mod audience;
pub(super) mod debug_files;
pub(super) mod debuginfod;
pub(super) mod key;
pub(super) mod search;
pub(super) mod source;
pub(super) mod symfs;
pub(super) mod versions;
