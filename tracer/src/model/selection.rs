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

    /// Whether files or symbols are named.
    pub fn names_code(&self) -> bool {
        !self.dsos.is_empty() || !self.symbols.is_empty()
    }

    /// Whether the branches that stay may not have been neighbours. Choosing user or kernel
    /// branches does not count: the code on the chosen side still ran straight between them.
    pub fn breaks_ranges(&self) -> bool {
        let conditions = self.filter.conditions & !(BranchFilter::USER | BranchFilter::KERNEL);
        !BranchFilter {
            conditions,
            ..self.filter
        }
        .is_empty()
            || self.names_code()
    }
}
