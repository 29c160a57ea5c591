//! Prints samples one by one, as text or JSON.
