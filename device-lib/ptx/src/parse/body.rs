//! The statements of a function, and their operands.

use super::{Parser, Result, Token};
use crate::Span;
use crate::ast::{Guard, Instruction, Item, Location, Name, Operand, Statement};

impl Parser<'_> {
    /// A function's body, from its `{`. It starts with the `pragmas` that stood before the brace.
    pub(super) fn body(&mut self, pragmas: Vec<String>, items: &mut Vec<Item>) -> Result<Vec<Statement>> {
        let mut body: Vec<_> = pragmas.into_iter().map(Statement::Pragma).collect();
        self.expect(b'{')?;
        loop {
            let (token, span) = (self.token, self.span);
            let statement = match token {
                Token::Word => {
                    let word = Name::new(self.advance());
                    if self.eat(b':') { self.labelled(word, span)? } else { self.instruction(None, word, span)? }
                }
                _ if self.eat(b'@') => {
                    let guard = Guard { negated: self.eat(b'!'), register: self.name()? };
                    let span = self.span;
                    let opcode = self.take(Token::Word, "an instruction")?;
                    self.instruction(Some(guard), Name::new(opcode), span)?
                }
                _ if self.eat(b'{') => {
                    self.descend()?;
                    Statement::Open
                }
                _ if self.eat(b'}') => {
                    let Some(depth) = self.depth.checked_sub(1) else { return Ok(body) };
                    self.depth = depth;
                    Statement::Close
                }
                _ if self.eat(b';') => continue,
                _ if self.eat_directive("loc") => Statement::Location(self.location()?),
                _ if self.eat_directive("file") => {
                    items.push(Item::File(self.file()?));
                    continue;
                }
                _ if self.eat_directive("pragma") => {
                    body.extend(self.pragmas()?.into_iter().map(Statement::Pragma));
                    continue;
                }
                _ => {
                    let declare = |variable| body.push(Statement::Declaration(Box::new(variable)));
                    self.variables(None, "an instruction, a declaration or `}`", declare)?;
                    continue;
                }
            };
            body.push(statement);
        }
    }

    /// What follows `.loc`. Where the code was inlined is not kept.
    pub(super) fn location(&mut self) -> Result<Location> {
        let location = Location { file: self.small()?, line: self.small()?, column: self.small()? };
        while self.eat(b',') {
            if self.name()? == "inlined_at" {
                (0..3).try_for_each(|_| self.small().map(drop))?;
            } else {
                self.take(if self.token == Token::Directive { Token::Directive } else { Token::Word }, "a label")?;
                self.offset()?;
            }
        }
        Ok(location)
    }

    /// What follows `name:`.
    fn labelled(&mut self, name: Name, span: Span) -> Result<Statement> {
        let statement = if self.eat_directive("callprototype") {
            let returns = self.parameters()?;
            self.name()?;
            Statement::Prototype(name, Box::new(self.signature(returns)?))
        } else if self.eat_directive("calltargets") {
            Statement::CallTargets(name, self.separated(Self::name)?)
        } else if self.eat_directive("branchtargets") {
            Statement::BranchTargets(name, self.separated(Self::name)?)
        } else {
            return Ok(Statement::Label(name, span));
        };
        self.expect(b';')?;
        Ok(statement)
    }

    fn instruction(&mut self, guard: Option<Guard>, mut opcode: Name, start: Span) -> Result<Statement> {
        if self.token == Token::Directive {
            // Spaces may stand between an opcode and its modifiers.
            let mut joined = opcode.to_string();
            while self.token == Token::Directive {
                joined += self.advance();
            }
            opcode = joined.into();
        }
        let in_call = opcode == "call" || opcode.starts_with("call.");
        let operands = if self.at(b';') { Vec::new() } else { self.separated(|parser| parser.operand(in_call))? };
        let span = start.to(self.previous);
        if !self.eat(b';') {
            return Err(self.expected("`,` or `;`").related(span, "in this instruction"));
        }
        Ok(Statement::Instruction(Instruction { guard, opcode, operands, span }))
    }

    /// An operand. Parentheses make a list in a call, and group a constant expression elsewhere.
    fn operand(&mut self, in_call: bool) -> Result<Operand> {
        let token = self.token;
        let first = match token {
            Token::Word if !self.at_warp_size() => {
                let name = self.name()?;
                if self.eat(b'[') {
                    let index = self.integer()?;
                    self.expect(b']')?;
                    return Ok(Operand::Element(name, index));
                }
                match self.offset()? {
                    0 => Operand::Name(name),
                    offset => return Ok(Operand::Offset(name, offset)),
                }
            }
            _ if self.eat(b'{') => Operand::Vector(self.list(b'}', |parser| parser.operand(false))?),
            _ if self.eat(b'[') => return self.address(),
            _ if self.eat(b'!') => return self.name().map(Operand::Not),
            _ if in_call && self.eat(b'(') => {
                return self.list(b')', |parser| parser.operand(false)).map(Operand::List);
            }
            _ => return self.constant().map(Operand::Literal),
        };
        if self.eat(b'|') { Ok(Operand::Pair(Box::new([first, Operand::Name(self.name()?)]))) } else { Ok(first) }
    }

    /// What follows `[`.
    fn address(&mut self) -> Result<Operand> {
        let address = if self.token == Token::Word && !self.at_warp_size() {
            let base = self.name()?;
            if self.eat(b',') {
                let mut parts = self.nested(|parser| parser.separated(|parser| parser.operand(false)))?;
                parts.insert(0, Operand::Name(base));
                Operand::Image(parts)
            } else {
                Operand::Address(Some(base), self.offset()?)
            }
        } else {
            Operand::Address(None, self.integer()?)
        };
        self.expect(b']')?;
        Ok(address)
    }
}
