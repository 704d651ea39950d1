//! Errors that do not yet know their place. The loop over statements adds it.

use oxacc_ptx::{Diagnostic, Span};

pub(crate) type Result<T = ()> = std::result::Result<T, Problem>;

pub(crate) enum Problem {
    Invalid(String),
    Unsupported(String),
    Limit(String),
}

impl Problem {
    pub fn at(self, span: Span) -> Diagnostic {
        match self {
            Self::Invalid(message) => Diagnostic::invalid(span, message),
            Self::Unsupported(message) => Diagnostic::unsupported(span, message),
            Self::Limit(message) => Diagnostic::limit(span, message),
        }
    }
}

/// The input breaks a rule of PTX.
pub(crate) fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Problem::Invalid(message.into()))
}

/// The input uses `what`, which is not implemented.
pub(crate) fn unsupported<T>(what: impl std::fmt::Display) -> Result<T> {
    Err(Problem::Unsupported(format!("{what} is not supported")))
}
