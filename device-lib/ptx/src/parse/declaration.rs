//! Variables, initializers and the heads of functions.

use super::{Parser, Result, Token};
use crate::Diagnostic;
use crate::ast::{
    Attribute, Function, Initializer, Item, Linkage, Literal, Name, Pointer, Signature, Space, SymbolAddress, Type,
    Variable,
};

/// The directives that may follow a function's parameters.
const ATTRIBUTES: &[&str] = &[
    "abi_preserve",
    "abi_preserve_control",
    "blocksareclusters",
    "explicitcluster",
    "maxclusterrank",
    "maxnctapersm",
    "maxnreg",
    "maxntid",
    "minnctapersm",
    "noreturn",
    "reqnctapercluster",
    "reqntid",
];

impl Parser<'_> {
    /// A declaration of one or more variables, with its `;`. `what` says what else could have stood here.
    pub(super) fn variables(
        &mut self,
        linkage: Option<Linkage>,
        what: &str,
        mut declare: impl FnMut(Variable),
    ) -> Result<()> {
        let shared = Variable { linkage, ..self.qualifiers(what)? };
        loop {
            let mut variable = self.declarator(shared.clone())?;
            if self.eat(b'=') {
                variable.initializer = Some(self.initializer()?);
            }
            declare(variable);
            if !self.eat(b',') {
                return self.expect(b';');
            }
        }
    }

    /// All that comes before a variable's name.
    fn qualifiers(&mut self, what: &str) -> Result<Variable> {
        let space = self.keyword(Space::named).ok_or_else(|| self.expected(what))?;
        let mut variable = Variable::scalar(space, Type::B8, Name::default());
        let mut ty = None;
        while let Some(directive) = self.directive() {
            self.advance();
            match directive {
                _ if let (None, Some(named)) = (ty, Type::named(directive)) => ty = Some(named),
                "align" => *variable.pointer.as_mut().map_or(&mut variable.align, |to| &mut to.align) = self.align()?,
                "v2" => variable.lanes = 2,
                "v4" => variable.lanes = 4,
                "v8" => variable.lanes = 8,
                "ptr" => variable.pointer = Some(Pointer { space: self.keyword(Space::named), align: None }),
                "attribute" => {
                    self.expect(b'(')?;
                    variable.managed = self.eat_directive("managed");
                    self.expect(b')')?;
                }
                _ => return Err(Diagnostic::invalid(self.previous, format!("expected a type, found `.{directive}`"))),
            }
        }
        variable.ty = ty.ok_or_else(|| self.expected("a type such as `.u32`"))?;
        Ok(variable)
    }

    fn align(&mut self) -> Result<Option<u32>> {
        match self.small()? {
            align if align.is_power_of_two() => Ok(Some(align)),
            _ => Err(Diagnostic::invalid(self.previous, "an alignment must be a power of two")),
        }
    }

    /// A variable's name, with its range or dimensions.
    fn declarator(&mut self, mut variable: Variable) -> Result<Variable> {
        variable.span = self.span;
        variable.name = self.name()?;
        if self.eat(b'<') {
            variable.range = Some(self.small()?);
            self.expect(b'>')?;
        }
        while self.eat(b'[') {
            variable.dimensions.push(if self.at(b']') { None } else { Some(self.integer()?.cast_unsigned()) });
            self.expect(b']')?;
        }
        Ok(variable)
    }

    fn initializer(&mut self) -> Result<Initializer> {
        if self.eat(b'{') {
            return self.list(b'}', Self::initializer).map(Initializer::List);
        }
        if self.token == Token::Word && !self.at_warp_size() {
            return self.symbol_address(None);
        }
        match self.constant()? {
            Literal::Int(mask) if self.eat(b'(') => {
                let address = self.symbol_address(Some(mask.cast_unsigned()))?;
                self.expect(b')')?;
                Ok(address)
            }
            literal => Ok(Initializer::Literal(literal)),
        }
    }

    fn symbol_address(&mut self, mask: Option<u64>) -> Result<Initializer> {
        let mut name = self.name()?;
        let generic = name == "generic" && self.eat(b'(');
        if generic {
            name = self.name()?;
            self.expect(b')')?;
        }
        Ok(Initializer::Address(Box::new(SymbolAddress { name, offset: self.offset()?, generic, mask })))
    }

    /// A function or kernel, from its `.func` or `.entry`. Any `.file` in its body goes to `items`.
    pub(super) fn function(&mut self, linkage: Option<Linkage>, items: &mut Vec<Item>) -> Result<Function> {
        let is_kernel = self.advance() == ".entry";
        let returns = if is_kernel { Vec::new() } else { self.parameters()? };
        let span = self.span;
        let name = self.name()?;
        let signature = self.signature(returns)?;
        let mut pragmas = Vec::new();
        while self.eat_directive("pragma") {
            pragmas.extend(self.pragmas()?);
        }
        let body = match self.token {
            Token::Punct(b'{') => Some(self.body(pragmas, items)?),
            // Old compilers leave out the semicolon after a declaration.
            Token::Punct(b';') | Token::Directive => None,
            _ => return Err(self.expected("`{` or `;`")),
        };
        Ok(Function { linkage, is_kernel, name, signature, body, span })
    }

    /// The parameters and attributes that follow a function's name.
    pub(super) fn signature(&mut self, returns: Vec<Variable>) -> Result<Signature> {
        let mut signature = Signature { returns, params: self.parameters()?, attributes: Vec::new() };
        while let Some(name) = self.keyword(|name| ATTRIBUTES.contains(&name).then(|| Name::new(name))) {
            let values = if self.token == Token::Int { self.separated(Self::small)? } else { Vec::new() };
            signature.attributes.push(Attribute { name, values });
        }
        Ok(signature)
    }

    /// A list of parameters in parentheses, if there is one.
    pub(super) fn parameters(&mut self) -> Result<Vec<Variable>> {
        if !self.eat(b'(') {
            return Ok(Vec::new());
        }
        self.list(b')', |parser| {
            let variable = parser.qualifiers("`.param` or `.reg`")?;
            parser.declarator(variable)
        })
    }
}
