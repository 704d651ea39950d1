//! The SSA form of device code.
