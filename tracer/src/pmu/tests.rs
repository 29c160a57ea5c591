//! Plans against models of PMUs that accept and refuse what the real drivers do.
