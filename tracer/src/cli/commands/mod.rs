//! One module for each command, and what only two of them share.

pub(super) mod agent;
pub(super) mod annotate;
pub(super) mod diff;
pub(super) mod doctor;
pub(super) mod export;
pub(super) mod export_extras;
pub(super) mod html;
pub(super) mod manual;
pub(super) mod optimize;
pub(super) mod report;
pub(super) mod run;
pub(super) mod script;
pub(super) mod top;
