//! Formatting for `vprintf`. As in CUDA, the arguments lie in one buffer, each aligned to its size and promoted as in
//! C, and the host's C library formats each of them.

use std::ffi::{c_char, c_int};

use super::Locate;
use crate::DeviceAddress;

/// The text that `vprintf` prints, and the number of arguments that it reads.
///
/// # Safety
///
/// The format, its arguments and their strings must be readable, or the call guarded.
pub unsafe fn format(template: DeviceAddress, arguments: DeviceAddress, locate: Locate<'_>) -> (Vec<u8>, i32) {
    // SAFETY: the caller vouches for it.
    let template = unsafe { string(template, usize::MAX, locate) };
    let mut formatter = Formatter { rest: &template, locate, arguments, offset: 0, count: 0, text: Vec::new() };
    loop {
        let literal = formatter.take_while(|byte| byte != b'%');
        formatter.text.extend(literal);
        let start = formatter.rest;
        if !formatter.eat(b'%') {
            return (formatter.text, formatter.count);
        }
        if formatter.conversion().is_none() {
            formatter.text.extend(&start[..start.len() - formatter.rest.len()]);
        }
    }
}

/// Up to `limit` bytes of a C string, without its end.
pub(super) unsafe fn string(address: DeviceAddress, limit: usize, locate: Locate<'_>) -> Vec<u8> {
    if address == DeviceAddress::NULL {
        return b"(null)".into();
    }
    // SAFETY: the caller vouches for the string.
    let bytes = (0..limit as u64).map(|index| unsafe { locate(address.offset(index)).read_volatile() });
    bytes.take_while(|&byte| byte != 0).collect()
}

/// Made only by [`format`], whose caller vouches for the arguments.
struct Formatter<'a> {
    rest: &'a [u8],
    locate: Locate<'a>,
    arguments: DeviceAddress,
    offset: u64,
    count: i32,
    text: Vec<u8>,
}

impl<'a> Formatter<'a> {
    /// Formats what follows a `%`, unless CUDA does not know it.
    fn conversion(&mut self) -> Option<()> {
        let flags = self.take_while(|byte| b"#0- +".contains(&byte));
        let width = self.number();
        let precision = if self.eat(b'.') { self.number() } else { -1 };
        let length = self.take_while(|byte| b"hlLjzt".contains(&byte));
        let &kind = self.rest.split_off_first()?;

        let specifier = |length: &[u8]| [b"%", flags, b"*.*", length, &[kind, 0]].concat();
        let is_integer = b"diouxX".contains(&kind);
        macro_rules! print {
            ($length:expr, $value:expr) => {{
                let (specifier, value) = (specifier($length), $value);
                // SAFETY: the specifier takes a width, a precision and one value of this type.
                self.append(|to, size| unsafe {
                    libc::snprintf(to, size, specifier.as_ptr().cast(), width, precision, value)
                })
            }};
        }
        match kind {
            b'%' => self.text.push(b'%'),
            b'c' => print!(b"", self.argument::<c_int>())?,
            _ if is_integer && matches!(length, b"" | b"h" | b"hh") => print!(length, self.argument::<c_int>())?,
            _ if is_integer => print!(b"l", self.argument::<i64>())?,
            _ if b"aAeEfFgG".contains(&kind) => print!(b"", self.argument::<f64>())?,
            b'p' => print!(b"", self.argument::<usize>())?,
            b's' => {
                let text = self.string_argument(precision);
                print!(b"", text.as_ptr())?;
            }
            _ => return None,
        }
        Some(())
    }

    /// Adds what a call like `snprintf` writes.
    fn append(&mut self, print: impl Fn(*mut c_char, usize) -> c_int) -> Option<()> {
        let (start, size) = (self.text.len(), usize::try_from(print(std::ptr::null_mut(), 0)).ok()?);
        self.text.resize(start + size + 1, 0);
        print(self.text[start..].as_mut_ptr().cast(), size + 1);
        self.text.pop().map(drop)
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take_while(|&&byte| wanted(byte)).count());
        self.rest = rest;
        taken
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    /// A width or a precision, which is 0 if it is missing.
    fn number(&mut self) -> c_int {
        if self.eat(b'*') {
            return self.argument();
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        digits.iter().fold(0, |number: c_int, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
    }

    fn argument<T: Copy>(&mut self) -> T {
        let offset = self.offset.next_multiple_of(size_of::<T>() as u64);
        self.offset = offset + size_of::<T>() as u64;
        self.count += 1;
        // SAFETY: the caller of `format` vouches for the arguments.
        unsafe { (self.locate)(self.arguments.offset(offset)).cast::<T>().read_unaligned() }
    }

    /// A copy with its final zero, so that no fault can happen inside the C library.
    fn string_argument(&mut self, precision: c_int) -> Vec<u8> {
        // SAFETY: the caller of `format` vouches for the strings.
        let mut text = unsafe { string(self.argument(), precision.try_into().unwrap_or(usize::MAX), self.locate) };
        text.push(0);
        text
    }
}
