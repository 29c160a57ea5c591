//! What the machine offers, and how a request becomes event attributes.
