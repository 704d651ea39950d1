//! A recursive-descent parser with one token of look-ahead. This file has the token cursor and module scope.

mod body;
mod constant;
mod declaration;
mod lexer;

use logos::Logos;

use self::lexer::Token;
use crate::ast::{Alias, File, Item, Linkage, Module, Name, Target, Version};
use crate::{Diagnostic, Error, Source, Span};

/// The longest module that is accepted, in bytes.
pub const MAX_SOURCE_BYTES: usize = 1 << 30;

/// How deep scopes, initializers, operands and constant expressions may nest.
pub const MAX_NESTING: usize = 128;

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Parses one module.
pub fn parse(source: &Source) -> Result<Module, Error> {
    parse_nth(source, 0).map_err(|diagnostic| diagnostic.render(std::slice::from_ref(source)))
}

/// Parses one of several modules, whose spans carry `index`.
pub(crate) fn parse_nth(source: &Source, index: u32) -> Result<Module> {
    let span = Span { source: index, start: 0, end: 0 };
    if source.text.len() > MAX_SOURCE_BYTES {
        return Err(Diagnostic::limit(span, format!("the module is longer than {MAX_SOURCE_BYTES} bytes")));
    }
    let mut parser = Parser { lexer: Token::lexer(&source.text), token: Token::End, span, previous: span, depth: 0 };
    parser.advance();
    parser.module()
}

struct Parser<'a> {
    lexer: logos::Lexer<'a, Token>,
    /// The next token, which the lexer stands on.
    token: Token,
    span: Span,
    /// The span of the token before it.
    previous: Span,
    depth: usize,
}

/// The token cursor.
impl<'a> Parser<'a> {
    /// Moves on, and returns the text of the token that it leaves.
    fn advance(&mut self) -> &'a str {
        let text = self.lexer.slice();
        self.previous = self.span;
        self.token = match self.lexer.next() {
            Some(Ok(Token::End)) if !self.lexer.remainder().is_empty() => Token::Unknown,
            Some(token) => token.unwrap_or(Token::Unknown),
            None => Token::End,
        };
        let range = self.lexer.span();
        (self.span.start, self.span.end) = (range.start as u32, range.end as u32);
        text
    }

    fn at(&self, punct: u8) -> bool {
        self.token == Token::Punct(punct)
    }

    fn eat(&mut self, punct: u8) -> bool {
        let found = self.at(punct);
        if found {
            self.advance();
        }
        found
    }

    fn expect(&mut self, punct: u8) -> Result<()> {
        if self.eat(punct) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(punct)))) }
    }

    /// The next token without its dot, if it is a directive.
    fn directive(&self) -> Option<&'a str> {
        (self.token == Token::Directive).then(|| &self.lexer.slice()[1..])
    }

    /// Takes the next token if it is a directive that `lookup` knows.
    fn keyword<T>(&mut self, lookup: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let found = lookup(self.directive()?)?;
        self.advance();
        Some(found)
    }

    fn eat_directive(&mut self, name: &str) -> bool {
        self.keyword(|text| (text == name).then_some(())).is_some()
    }

    fn take(&mut self, token: Token, what: &str) -> Result<&'a str> {
        if self.token == token { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    fn name(&mut self) -> Result<Name> {
        self.take(Token::Word, "a name").map(Name::new)
    }

    /// A name that a directive may follow with no space, as in the `sm_52.file` of GCC's one-line modules.
    fn undotted_name(&mut self) -> Result<Name> {
        if let (Token::Word, Some((name, _))) = (self.token, self.lexer.slice().split_once('.')) {
            let end = self.lexer.span().start + name.len();
            self.lexer = Token::lexer(self.lexer.source());
            self.lexer.bump(end);
            self.span.end = end as u32;
            self.advance();
            return Ok(Name::new(name));
        }
        self.name()
    }

    /// One or more of `element`, with commas between them.
    fn separated<T>(&mut self, mut element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut elements = Vec::new();
        loop {
            elements.push(element(self)?);
            if !self.eat(b',') {
                return Ok(elements);
            }
        }
    }

    /// Any number of `element`, with commas between them, and then `close`.
    fn list<T>(&mut self, close: u8, element: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let elements = if self.at(close) { Vec::new() } else { self.nested(|parser| parser.separated(element))? };
        self.expect(close)?;
        Ok(elements)
    }

    /// Every recursion passes through here, so that no input overflows the stack.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.descend()?;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    fn descend(&mut self) -> Result<()> {
        if self.depth == MAX_NESTING {
            return Err(Diagnostic::limit(self.previous, format!("nested more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        Ok(())
    }

    #[cold]
    fn expected(&self, what: &str) -> Diagnostic {
        let text = self.lexer.slice();
        let message = match self.token {
            Token::End => {
                return Diagnostic::invalid(self.previous, format!("expected {what}, but the text ends here"));
            }
            _ if text.starts_with(['\0', '\x7f', char::REPLACEMENT_CHARACTER])
                || self.lexer.remainder().starts_with("\0v") =>
            {
                "this is not PTX, which is ASCII or UTF-8 text: is the file binary, or saved as UTF-16?".to_owned()
            }
            Token::Unknown if text.starts_with('#') => "PTX must be run through the C preprocessor first".to_owned(),
            Token::Unknown if text.starts_with('"') => "this string has no closing quote".to_owned(),
            _ if text == "/" && self.lexer.remainder().starts_with('*') => "this comment is never closed".to_owned(),
            _ => format!("expected {what}, found `{:.60}`", text.escape_debug().to_string()),
        };
        Diagnostic::invalid(self.span, message)
    }
}

/// Module scope.
impl Parser<'_> {
    fn module(&mut self) -> Result<Module> {
        let version = self.version()?;
        let mut header = self.span;
        let target = self.target()?;
        let mut address_size = None;
        if self.directive() == Some("address_size") {
            header = self.span;
            self.advance();
            address_size = Some(self.small()?);
            if !matches!(address_size, Some(32 | 64)) {
                return Err(Diagnostic::invalid(self.previous, "the address size must be 32 or 64"));
            }
        }
        let mut module = Module { version, target, address_size, header: header.to(self.previous), items: Vec::new() };
        while self.token != Token::End {
            self.item(&mut module.items)?;
        }
        Ok(module)
    }

    fn version(&mut self) -> Result<Version> {
        if !self.eat_directive("version") {
            return Err(self.expected("`.version`, which starts every PTX module"));
        }
        let text = self.take(Token::Decimal, "a version such as `7.0`")?;
        text.split_once('.')
            .and_then(|(major, minor)| Some(Version { major: major.parse().ok()?, minor: minor.parse().ok()? }))
            .ok_or_else(|| Diagnostic::invalid(self.previous, format!("`{text}` is not a PTX version")))
    }

    fn target(&mut self) -> Result<Target> {
        if !self.eat_directive("target") {
            return Err(self.expected("`.target`"));
        }
        let span = self.span;
        let mut options = self.separated(Self::undotted_name)?;
        // The DWARF sections that `debug` announces are not kept.
        options.retain(|option| option != "debug");
        let architecture = options.iter().enumerate().find_map(|(index, option)| {
            let rest = option.strip_prefix("sm_").or_else(|| option.strip_prefix("compute_"))?;
            let digits = rest.trim_end_matches(char::is_alphabetic);
            Some((index, digits.parse().ok()?, Name::new(&rest[digits.len()..])))
        });
        let (index, sm, suffix) =
            architecture.ok_or_else(|| Diagnostic::invalid(span, "expected an architecture such as `sm_75`"))?;
        options.remove(index);
        Ok(Target { sm, suffix, options })
    }

    fn item(&mut self, items: &mut Vec<Item>) -> Result<()> {
        let span = self.span;
        if self.eat_directive("file") {
            items.push(Item::File(self.file()?));
        } else if self.eat_directive("section") {
            self.skip_section()?;
        } else if self.eat_directive("loc") {
            self.location()?;
        } else if self.eat_directive("pragma") {
            items.extend(self.pragmas()?.into_iter().map(Item::Pragma));
        } else if self.eat_directive("alias") {
            let name = self.name()?;
            self.expect(b',')?;
            items.push(Item::Alias(Alias { name, target: self.name()?, span: span.to(self.previous) }));
            self.expect(b';')?;
        } else if !self.eat(b';') {
            let linkage = self.keyword(Linkage::named);
            match self.directive() {
                Some("entry" | "func") => {
                    let function = self.function(linkage, items)?;
                    items.push(Item::Function(function));
                }
                _ => {
                    self.variables(linkage, "a function or variable", |variable| items.push(Item::Variable(variable)))?
                }
            }
        }
        Ok(())
    }

    fn file(&mut self) -> Result<File> {
        let index = self.small()?;
        let mut path = self.string()?;
        // Clang may give the directory and the name apart.
        if self.token == Token::String {
            path = format!("{path}/{}", self.string()?);
        }
        // A timestamp and a size may follow.
        while self.eat(b',') {
            self.integer()?;
        }
        Ok(File { index, path })
    }

    fn pragmas(&mut self) -> Result<Vec<String>> {
        let pragmas = self.separated(Self::string)?;
        self.expect(b';')?;
        Ok(pragmas)
    }

    fn skip_section(&mut self) -> Result<()> {
        while !self.eat(b'}') {
            if matches!(self.token, Token::End | Token::Unknown) {
                return Err(self.expected("the `}` that ends the section"));
            }
            self.advance();
        }
        Ok(())
    }
}
