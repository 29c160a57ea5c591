//! Which branches the user asked for.

use tracer_common::filter::BranchFilter;

/// The user's filters. A branch stays if it passes them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// What can be decided from the branch entry alone.
    pub filter: BranchFilter,
    /// If any, one end of the branch must lie in one of these files, named by path or last part.
    pub dsos: Vec<String>,
    /// If any, one end of the branch must lie in one of these symbols.
    pub symbols: Vec<String>,
}

impl Selection {
    /// Whether every branch stays, and so every sample, even one without branches.
    pub fn is_empty(&self) -> bool {
        self.filter.is_empty() && !self.names_code()
    }

    /// Whether it asks what only branch hardware knows of each execution.
    pub(crate) fn needs_hardware(&self) -> bool {
        let privilege = BranchFilter::USER | BranchFilter::KERNEL;
        self.filter.min_cycles != 0 || self.filter.conditions & !privilege != 0
    }

    /// Whether files or symbols are named.
    pub(crate) fn names_code(&self) -> bool {
        !self.dsos.is_empty() || !self.symbols.is_empty()
    }

    /// Whether the branches that stay may not have been neighbours. Choosing user or kernel
    /// branches does not count: the code on the chosen side still ran straight between them.
    pub(crate) fn breaks_ranges(&self) -> bool {
        let conditions = self.filter.conditions & !(BranchFilter::USER | BranchFilter::KERNEL);
        !BranchFilter {
            conditions,
            ..self.filter
        }
        .is_empty()
            || self.names_code()
    }
}

/// Whether a task that the kernel calls `name` is meant by `wanted`, which may be longer.
pub(crate) fn is_task_name(wanted: &str, name: &str) -> bool {
    /// The kernel keeps this many bytes of a task's name.
    const MAX_NAME_LEN: usize = 15;
    name == wanted || name.len() == MAX_NAME_LEN && wanted.starts_with(name)
}

/// Whether `wanted` is the event's name, or a list that holds a part of it.
pub(crate) fn names_event(wanted: &str, name: &str) -> bool {
    let is_listed = |part: &str| {
        wanted
            .split(',')
            .any(|item| item.trim().eq_ignore_ascii_case(part))
    };
    let parts = name.split(['/', ':']).filter(|part| !part.is_empty());
    wanted.eq_ignore_ascii_case(name) || parts.chain([name]).any(is_listed)
}
