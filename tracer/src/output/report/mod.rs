//! A profile's rows, as a table or JSON.
