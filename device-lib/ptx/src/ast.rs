//! The syntax tree of a PTX module.
//!
//! It keeps all that affects what the code does, and line information. Comments and DWARF sections are dropped,
//! constant expressions are folded, and a declaration of several names becomes several declarations.

use crate::Span;

/// An identifier, or an opcode with its modifiers. Short ones are stored inline.
pub type Name = smol_str::SmolStr;

/// One PTX file, or several linked together.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    /// The `.version` directive.
    pub version: Version,
    /// The `.target` directive.
    pub target: Target,
    /// The `.address_size` directive. A module without one takes that of the modules that it is linked with, or else 32.
    pub address_size: Option<u32>,
    /// The last of the directives above.
    pub header: Span,
    /// Everything else, in order.
    pub items: Vec<Item>,
}

impl Module {
    /// The functions and kernels, both defined and only declared.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.items.iter().filter_map(|item| if let Item::Function(function) = item { Some(function) } else { None })
    }

    /// The kernels that the module defines.
    pub fn kernels(&self) -> impl Iterator<Item = &Function> {
        self.functions().filter(|function| function.is_kernel && function.body.is_some())
    }

    /// The file and line of the first `.loc` in one of the module's functions.
    pub fn source_of(&self, function: &Function) -> Option<(&str, u32)> {
        let location = function.body.iter().flatten().find_map(|statement| match statement {
            Statement::Location(location) if location.line != 0 => Some(location),
            _ => None,
        })?;
        self.items.iter().find_map(|item| match item {
            Item::File(file) if file.index == location.file => Some((file.path.as_str(), location.line)),
            _ => None,
        })
    }

    /// The variables at module scope.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.items.iter().filter_map(|item| if let Item::Variable(variable) = item { Some(variable) } else { None })
    }
}

/// A version of the PTX language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 7 of 7.3.
    pub major: u32,
    /// The 3 of 7.3.
    pub minor: u32,
}

/// The architecture that a module is written for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The 90 of `sm_90a`.
    pub sm: u32,
    /// The `a` of `sm_90a`; usually empty.
    pub suffix: Name,
    /// Options such as `texmode_independent`.
    pub options: Vec<Name>,
}

/// Something at module scope.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// A function or kernel.
    Function(Function),
    /// A variable.
    Variable(Variable),
    /// `.alias`: another name for a function.
    Alias(Alias),
    /// `.file`: a source file that `.loc` refers to.
    File(File),
    /// `.pragma`, with one string.
    Pragma(String),
}

/// `.alias name, target;`
#[derive(Clone, Debug, PartialEq)]
pub struct Alias {
    /// The new name.
    pub name: Name,
    /// The function that it stands for.
    pub target: Name,
    /// The directive.
    pub span: Span,
}

/// `.file index "path"`
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// The number that `.loc` uses.
    pub index: u32,
    /// The path, with escapes resolved.
    pub path: String,
}

/// Declares an enum whose variants are PTX keywords, with the conversions to and from their spelling.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`.", $text, "`")] $variant),*
        }

        impl $name {
            /// Every keyword of this kind.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Looks up a spelling, given without its dot.
            pub fn named(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The spelling, without its dot.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),*
                }
            }
        }
    };
}

keywords! {
    /// How other modules see a symbol. One that has no linkage is local to its module.
    Linkage { Visible = "visible", Extern = "extern", Weak = "weak", Common = "common" }
}

keywords! {
    /// A state space.
    Space { Reg = "reg", Param = "param", Local = "local", Shared = "shared", Global = "global", Const = "const" }
}

keywords! {
    /// A fundamental or opaque type.
    Type {
        Pred = "pred",
        B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64", B128 = "b128",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        S8 = "s8", S16 = "s16", S32 = "s32", S64 = "s64",
        F16 = "f16", F16x2 = "f16x2", Bf16 = "bf16", Bf16x2 = "bf16x2", F32 = "f32", F64 = "f64",
        Texref = "texref", Samplerref = "samplerref", Surfref = "surfref",
    }
}

impl Type {
    /// The size in bytes. A predicate counts as one, and an opaque type as its handle.
    pub fn size(self) -> u32 {
        use Type::*;
        match self {
            Pred | B8 | U8 | S8 => 1,
            B16 | U16 | S16 | F16 | Bf16 => 2,
            B32 | U32 | S32 | F32 | F16x2 | Bf16x2 => 4,
            B64 | U64 | S64 | F64 | Texref | Samplerref | Surfref => 8,
            B128 => 16,
        }
    }

    /// Whether this is one of the `.s` types.
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }
}

/// The declaration of a variable, register or parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// How other modules see it.
    pub linkage: Option<Linkage>,
    /// Where it lives.
    pub space: Space,
    /// `.attribute(.managed)`
    pub managed: bool,
    /// `.align`, a power of two.
    pub align: Option<u32>,
    /// The 4 of `.v4`; 1 for a scalar.
    pub lanes: u8,
    /// The type of each lane.
    pub ty: Type,
    /// `.ptr`, on a kernel's parameter.
    pub pointer: Option<Pointer>,
    /// Its name, or the prefix of its names if it has a `range`.
    pub name: Name,
    /// The 9 of `%r<9>`, which declares `%r0` to `%r8`.
    pub range: Option<u32>,
    /// Array lengths, outermost first; `None` for `[]`.
    pub dimensions: Vec<Option<u64>>,
    /// Its first value.
    pub initializer: Option<Initializer>,
    /// Its name in the source.
    pub span: Span,
}

impl Variable {
    /// A scalar with no linkage, attributes or first value.
    pub fn scalar(space: Space, ty: Type, name: impl Into<Name>) -> Self {
        Self {
            linkage: None,
            space,
            managed: false,
            align: None,
            lanes: 1,
            ty,
            pointer: None,
            name: name.into(),
            range: None,
            dimensions: Vec::new(),
            initializer: None,
            span: Span::default(),
        }
    }

    /// The size in bytes, or `None` if it overflows. A `[]` is as long as the initializer, and empty without one.
    pub fn size(&self) -> Option<u64> {
        let listed = if let Some(Initializer::List(values)) = &self.initializer { values.len() as u64 } else { 0 };
        let mut lengths = self.dimensions.iter().map(|length| length.unwrap_or(listed));
        lengths.try_fold(u64::from(self.element_size()), u64::checked_mul)
    }

    /// The size in bytes of one element of the array, or of the whole if it is not an array.
    pub fn element_size(&self) -> u32 {
        self.ty.size() * u32::from(self.lanes)
    }

    /// The alignment in bytes, stated or natural.
    pub fn alignment(&self) -> u32 {
        self.align.unwrap_or(1).max(self.element_size())
    }

    /// Whether this is an `.extern .shared` array with no length, which names a launch's dynamic shared memory.
    pub fn is_dynamic_shared(&self) -> bool {
        self.linkage == Some(Linkage::Extern) && self.space == Space::Shared && self.dimensions.first() == Some(&None)
    }
}

/// What a kernel's parameter promises about the memory that it points to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pointer {
    /// Where that memory lives; `None` for a generic address.
    pub space: Option<Space>,
    /// Its alignment.
    pub align: Option<u32>,
}

/// A number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// An integer, wrapped to 64 bits.
    Int(i64),
    /// The bits of a `0f` literal.
    F32(u32),
    /// The bits of a `0d` or decimal literal.
    F64(u64),
}

/// A variable's first value, or a part of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Initializer {
    /// `{a, b}`
    List(Vec<Initializer>),
    /// A number.
    Literal(Literal),
    /// The address of a variable or function.
    Address(Box<SymbolAddress>),
}

/// `name + 8`, `generic(name) + 8` or `0xff00(generic(name) + 8)` in an initializer.
#[derive(Clone, Debug, PartialEq)]
pub struct SymbolAddress {
    /// The variable or function.
    pub name: Name,
    /// Bytes past its start.
    pub offset: i64,
    /// Whether the address is generic, or within the variable's own space.
    pub generic: bool,
    /// Selects one byte of the address.
    pub mask: Option<u64>,
}

/// A function or kernel, defined or only declared.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    /// How other modules see it.
    pub linkage: Option<Linkage>,
    /// `.entry` as opposed to `.func`.
    pub is_kernel: bool,
    /// Its name.
    pub name: Name,
    /// What it takes and returns.
    pub signature: Signature,
    /// Its statements; `None` in a declaration.
    pub body: Option<Vec<Statement>>,
    /// Its name in the source.
    pub span: Span,
}

/// The interface of a function or of an indirect call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Signature {
    /// The results.
    pub returns: Vec<Variable>,
    /// The parameters.
    pub params: Vec<Variable>,
    /// The directives that follow the parameters.
    pub attributes: Vec<Attribute>,
}

/// A directive such as `.noreturn` or `.maxntid 256, 1, 1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Attribute {
    /// The directive, without its dot.
    pub name: Name,
    /// Its numbers.
    pub values: Vec<u32>,
}

/// One step of a function's body. Braces are statements too, so that a body is a flat list; they always balance.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// An instruction.
    Instruction(Instruction),
    /// A register or variable, visible from here to the end of the scope.
    Declaration(Box<Variable>),
    /// `name:`, visible throughout the scope.
    Label(Name, Span),
    /// `{`
    Open,
    /// `}`
    Close,
    /// `.loc`: where the instructions that follow came from.
    Location(Location),
    /// `.pragma`, with one string.
    Pragma(String),
    /// `name: .callprototype ...;`
    Prototype(Name, Box<Signature>),
    /// `name: .calltargets f, g;`
    CallTargets(Name, Vec<Name>),
    /// `name: .branchtargets a, b;`
    BranchTargets(Name, Vec<Name>),
}

/// A place in the program that the PTX was compiled from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    /// The index of a [`File`].
    pub file: u32,
    /// The line, counted from 1.
    pub line: u32,
    /// The column.
    pub column: u32,
}

/// `@!guard opcode.modifiers operands;`
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// The predicate that it runs under.
    pub guard: Option<Guard>,
    /// The opcode with its modifiers, such as `ld.global.f32`.
    pub opcode: Name,
    /// The operands, destination first.
    pub operands: Vec<Operand>,
    /// From the opcode to the last operand.
    pub span: Span,
}

impl Instruction {
    /// The opcode without its modifiers.
    pub fn mnemonic(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }
}

/// `@p` or `@!p`
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    /// The predicate register.
    pub register: Name,
    /// Whether the instruction runs when the predicate is false.
    pub negated: bool,
}

/// An instruction's operand.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A register (with any `.x`), variable, function or label, or the sink `_`.
    Name(Name),
    /// A number.
    Literal(Literal),
    /// `name+8`
    Offset(Name, i64),
    /// `name[2]`
    Element(Name, i64),
    /// `!p`
    Not(Name),
    /// `[name+8]`, or `[8]` with no name.
    Address(Option<Name>, i64),
    /// `a|b`: two destinations.
    Pair(Box<[Operand; 2]>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `(a, b)` in a call.
    List(Vec<Operand>),
    /// `[image, {x, y}]` in a texture or surface instruction.
    Image(Vec<Operand>),
}
