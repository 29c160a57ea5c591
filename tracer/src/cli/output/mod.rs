//! What the commands write besides their answers: files, caches, plans and progress bars.

pub(super) mod build_id_cache;
pub(super) mod downloads;
pub(super) mod output_file;
pub(super) mod plan;
pub(super) mod progress;
mod target;
