//! As much of Tcl's word syntax as `dg-*` directives use: braces, quotes and backslashes.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Result, bail};
use regex_lite::Regex;

/// Splits `text` into words, up to its end or to a closing brace that nothing opened.
pub fn words(text: &str) -> Result<Vec<String>> {
    let mut chars = text.chars().peekable();
    let mut words = Vec::new();
    loop {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        words.push(match chars.peek() {
            None | Some('}') => return Ok(words),
            Some('{') => braced(&mut chars)?,
            Some('"') => quoted(&mut chars)?,
            Some(_) => bare(&mut chars),
        });
    }
}

fn braced(chars: &mut Peekable<Chars>) -> Result<String> {
    let (mut word, mut depth) = (String::new(), 1);
    chars.next();
    while let Some(c) = chars.next() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        if depth == 0 {
            return Ok(word);
        }
        word.push(c);
        if c == '\\' {
            word.extend(chars.next());
        }
    }
    bail!("missing close brace")
}

fn quoted(chars: &mut Peekable<Chars>) -> Result<String> {
    let mut word = String::new();
    chars.next();
    while let Some(c) = chars.next() {
        if c == '"' {
            return Ok(word);
        }
        word.push(substituted(c, chars));
    }
    bail!("missing close quote")
}

fn bare(chars: &mut Peekable<Chars>) -> String {
    let mut word = String::new();
    while let Some(c) = chars.next_if(|c| !c.is_whitespace()) {
        word.push(substituted(c, chars));
    }
    word
}

fn substituted(c: char, rest: &mut Peekable<Chars>) -> char {
    if c != '\\' {
        return c;
    }
    match rest.next() {
        Some('n') => '\n',
        Some('r') => '\r',
        Some('t') => '\t',
        other => other.unwrap_or(c),
    }
}

/// Tcl's `string match`, for `*` and `?`.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let expression = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{expression}$")).is_ok_and(|expression| expression.is_match(text))
}

/// Compiles one of Tcl's regular expressions, in which `.` matches a newline and `[` may stand bare in a class.
pub fn regex(pattern: &str) -> Result<Regex> {
    let (mut translated, mut in_class) = (String::from("(?s)"), false);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if c == '[' && in_class {
            translated.push('\\');
        }
        translated.push(c);
        match c {
            '\\' => translated.extend(chars.next()),
            '[' | ']' => in_class = c == '[',
            _ => {}
        }
    }
    Ok(Regex::new(&translated)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_substitute_and_braces_do_not() {
        let split = words(r#"bare "a \\\[b\]\n" { c {d} \n } "" } ignored"#).unwrap();
        assert_eq!(split, ["bare", "a \\[b]\n", r" c {d} \n ", ""]);
    }

    #[test]
    fn an_open_word_is_an_error() {
        assert!(words("{ a").is_err() && words("\"a").is_err());
    }

    #[test]
    fn a_class_may_hold_a_bracket() {
        assert!(regex(r"^\[a.->[[0-9]+]$").unwrap().is_match("[a\n->[12]"));
    }

    #[test]
    fn globs_match_whole_words() {
        assert!(glob_matches("x86_64-*-*", "x86_64-pc-linux-gnu") && glob_matches("i?86", "i686"));
        assert!(!glob_matches("-O", "-O2"));
    }
}
