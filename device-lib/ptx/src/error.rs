//! Errors in PTX, shown with the line that they are about.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::{Source, Span};

/// Whose fault an error is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input is not PTX, or its modules do not fit together.
    Invalid,
    /// The input may be good PTX, but oxacc does not implement it.
    Unsupported,
    /// The input is past one of the limits on size and nesting.
    Limit,
}

/// An error that still points into its sources. [`Diagnostic::render`] makes it stand alone.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    kind: ErrorKind,
    message: String,
    span: Span,
    related: Option<Box<(Span, &'static str)>>,
}

impl Diagnostic {
    /// An error of kind [`ErrorKind::Invalid`].
    pub fn invalid(span: Span, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.into(), span, related: None }
    }

    /// An error of kind [`ErrorKind::Unsupported`].
    pub fn unsupported(span: Span, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unsupported, ..Self::invalid(span, message) }
    }

    /// An error of kind [`ErrorKind::Limit`].
    pub fn limit(span: Span, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Limit, ..Self::invalid(span, message) }
    }

    /// Points at a second place, such as an earlier definition.
    pub fn related(self, span: Span, label: &'static str) -> Self {
        Self { related: Some(Box::new((span, label))), ..self }
    }

    /// Quotes the offending lines from the sources that the spans refer to.
    pub fn render(self, sources: &[Source]) -> Error {
        let primary = Excerpt::of(self.span, sources);
        let related = self.related.as_deref().and_then(|&(span, label)| Some((Excerpt::of(span, sources)?, label)));
        let snippets = primary.iter().map(|excerpt| excerpt.snippet(AnnotationKind::Primary, None));
        let context = related.iter().map(|(excerpt, label)| excerpt.snippet(AnnotationKind::Context, Some(label)));
        let report = Level::ERROR.no_name().primary_title(&self.message).elements(snippets.chain(context));
        let rendered = Renderer::plain().render(&[report]);
        Error { kind: self.kind, line: primary.map_or(0, |excerpt| excerpt.line), message: self.message, rendered }
    }
}

/// The line on which a span starts.
struct Excerpt<'a> {
    path: &'a str,
    line: usize,
    text: &'a str,
    marked: std::ops::Range<usize>,
}

impl<'a> Excerpt<'a> {
    fn of(span: Span, sources: &'a [Source]) -> Option<Self> {
        let source = sources.get(span.source as usize)?;
        let (before, after) = source.text.split_at_checked(span.start as usize)?;
        let first = before.rfind('\n').map_or(0, |newline| newline + 1);
        let last = before.len() + after.find(['\r', '\n']).unwrap_or(after.len());
        Some(Self {
            path: &source.name,
            line: before.matches('\n').count() + 1,
            text: &source.text[first..last],
            marked: before.len() - first..(span.end as usize).clamp(before.len(), last) - first,
        })
    }

    fn snippet(&self, kind: AnnotationKind, label: Option<&'a str>) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
        let annotation = kind.span(self.marked.clone()).label(label);
        Snippet::source(self.text).path(self.path).line_start(self.line).annotation(annotation)
    }
}

/// Why PTX was refused. It displays as the message, then the file, line and column, then the line itself.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{rendered}")]
pub struct Error {
    kind: ErrorKind,
    line: usize,
    message: String,
    rendered: String,
}

impl Error {
    /// Whose fault the error is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The line of the offending module, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// What is wrong, in one line and without the place.
    pub fn message(&self) -> &str {
        &self.message
    }
}
