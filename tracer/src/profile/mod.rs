//! Sums the event stream into the one profile that reports and exports share.
