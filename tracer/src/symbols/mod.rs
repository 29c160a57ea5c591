//! Turns runtime addresses into files, symbols and source lines.
