//! Reading the text form, which has one item to a line. Whether the result makes sense is the verifier's concern.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::mnemonic::{self, Word};
use crate::*;

/// Why a text is not IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ReadError {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

type Result<T> = std::result::Result<T, ReadError>;
type Symbols<'a> = FxHashMap<&'a str, Symbol>;

impl FromStr for Module {
    type Err = ReadError;

    fn from_str(text: &str) -> Result<Self> {
        let lines: Vec<_> = text.lines().zip(1..).map(Line::new).filter(|line| !line.rest.is_empty()).collect();
        let symbols = declare_symbols(&lines);
        let mut module = Self::default();
        let mut lines = lines.into_iter();
        while let Some(mut line) = lines.next() {
            if line.eat("file") {
                module.files.push(line.rest.to_owned());
            } else if line.eat("variable") {
                module.variables.push(variable(line, &symbols)?);
            } else {
                let function = header(line)?;
                let body: Vec<_> = lines.by_ref().take_while(|line| line.rest != "}").collect();
                let reader = BodyReader { function, symbols: &symbols, values: <_>::default(), blocks: <_>::default() };
                module.functions.push(reader.read(&body)?);
            }
        }
        Ok(module)
    }
}

/// Reads a text that holds just one function.
impl FromStr for Function {
    type Err = ReadError;

    fn from_str(text: &str) -> Result<Self> {
        let mut functions = text.parse::<Module>()?.functions.into_iter();
        match (functions.next(), functions.next()) {
            (Some((_, function)), None) => Ok(function),
            _ => Err(ReadError { line: 1, message: "expected one function".into() }),
        }
    }
}

fn declare_symbols<'a>(lines: &[Line<'a>]) -> Symbols<'a> {
    let declared = |keywords: &'static [&str]| {
        let words = lines.iter().copied().map(|mut line| (line.next(), line.next()));
        words.filter(move |(keyword, _)| keywords.contains(keyword)).map(|(_, name)| name)
    };
    let variables = declared(&["variable"]).zip((0..).map(|index| Symbol::Variable(VariableId::new(index))));
    let functions = declared(&["function", "kernel"]).zip((0..).map(|index| Symbol::Function(FunctionId::new(index))));
    variables.chain(functions).collect()
}

fn variable(mut line: Line<'_>, symbols: &Symbols<'_>) -> Result<Variable> {
    let (name, space) = (line.name()?, line.word("a state space")?);
    let size = line.eat("size").then(|| line.number()).transpose()?;
    line.expect("align")?;
    let mut variable = Variable { name, space, size, align: line.number()?, initial: vec![], relocations: vec![] };
    if line.eat("bytes") {
        variable.initial = line.token("hexadecimal bytes", |digits| {
            (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok()).collect()
        })?;
    }
    while !line.rest.is_empty() {
        let generic = line.eat("generic_address") || line.expect("address").map(|()| false)?;
        line.expect("(")?;
        let (offset, target) = (line.number()?, line.after(",")?.symbol(symbols)?);
        variable.relocations.push(Relocation { offset, target, addend: line.after(",")?.number()?, generic });
        line.expect(")")?;
    }
    Ok(variable)
}

/// A function whose entry block has no parameters yet: its label gives them.
fn header(mut line: Line<'_>) -> Result<Function> {
    let is_kernel = line.eat("kernel") || line.expect("function").map(|()| false)?;
    let mut function = Function::new(line.name()?, &[], Type::Void);
    let parameters = line.list(|line| {
        let scalar = (line.peek() != "[").then(|| line.word::<Type>("a type")).transpose()?;
        let extent = match scalar {
            Some(ty) if line.peek() != "[" => Extent { size: ty.bytes().into(), align: ty.bytes() },
            _ => line.extent()?,
        };
        Ok(KernelParameter { scalar, extent })
    })?;
    if is_kernel {
        let (max_block, required_block) = (line.block_size("max_block")?, line.block_size("required_block")?);
        function.kernel = Some(KernelInfo { parameters, max_block, required_block });
    }
    if line.eat("->") {
        function.returns = line.word("a type")?;
    }
    line.after("{")?.end()?;
    Ok(function)
}

struct BodyReader<'a> {
    function: Function,
    symbols: &'a Symbols<'a>,
    values: FxHashMap<&'a str, Value>,
    blocks: FxHashMap<&'a str, Block>,
}

impl<'a> BodyReader<'a> {
    /// Declares every name first, since a use may be written above its definition.
    fn read(mut self, lines: &[Line<'a>]) -> Result<Function> {
        let mut statements = Vec::new();
        let mut current = None;
        for &(mut line) in lines {
            if line.rest.ends_with(':') {
                current = Some(self.label(line)?);
            } else if let Some(block) = current {
                let result = line.rest.contains('=').then(|| self.define(&mut line)).transpose()?;
                statements.push((block, result, line));
            } else if line.next().starts_with("slot") {
                self.function.slots.push(line.after("=")?.extent()?);
            } else {
                self.function.registers.push(line.after("=")?.word("a type")?);
            }
        }
        for (block, result, mut line) in statements {
            match self.terminator(&mut line)? {
                Some(terminator) => self.function.blocks[block].terminator = terminator,
                None => self.inst(block, result, &mut line)?,
            }
            line.end()?;
        }
        Ok(self.function)
    }

    fn label(&mut self, mut line: Line<'a>) -> Result<Block> {
        let block = if self.blocks.is_empty() { self.function.entry } else { self.function.add_block() };
        let name = line.next();
        if self.blocks.insert(name, block).is_some() {
            return Err(line.error(format!("`{name}` is defined twice")));
        }
        self.function.blocks[block].params = line.list(|line| self.define(line))?;
        line.after(":")?.end().map(|()| block)
    }

    /// Reads `name: type`.
    fn define(&mut self, line: &mut Line<'a>) -> Result<Value> {
        let (name, ty) = (line.next(), line.after(":")?.word("a type")?);
        let value = self.function.values.push(ValueData { ty, def: Def::Param, location: Location::default() });
        match self.values.insert(name, value) {
            Some(_) => Err(line.error(format!("`{name}` is defined twice"))),
            None => Ok(value),
        }
    }

    fn inst(&mut self, block: Block, result: Option<Value>, line: &mut Line<'a>) -> Result<()> {
        line.eat("=");
        let op = self.op(line)?;
        let mut operands = Vec::new();
        while !matches!(line.peek(), "" | "!") {
            line.eat(",");
            operands.push(self.operand(line)?);
        }
        let inst = result.unwrap_or_else(|| self.function.new_inst(op, Type::Void, &[], Location::default()));
        self.function.replace_inst(inst, op, &operands);
        self.function.values[inst].location = line.location()?;
        self.function.blocks[block].insts.push(inst);
        Ok(())
    }

    fn op(&self, line: &mut Line<'a>) -> Result<Op> {
        Ok(match line.next() {
            name @ ("variable_address" | "function_address" | "call") => match (name, line.symbol(self.symbols)?) {
                ("variable_address", Symbol::Variable(id)) => Op::VariableAddress(id),
                ("function_address", Symbol::Function(id)) => Op::FunctionAddress(id),
                ("call", Symbol::Function(id)) => Op::Call(id),
                _ => return Err(line.error(format!("the wrong kind of symbol for `{name}`"))),
            },
            "parameter_address" => Op::ParameterAddress(line.number()?),
            "stack_allocate" => Op::StackAllocate(line.number()?),
            "slot_address" => Op::SlotAddress(line.token("a slot", |token| numbered(token, "slot"))?),
            "get" => Op::Get(line.token("a register", |token| numbered(token, "r"))?),
            "set" => Op::Set(line.token("a register", |token| numbered(token, "r"))?),
            name => mnemonic::parse(name).ok_or_else(|| line.error(format!("unknown operation `{name}`")))?,
        })
    }

    fn terminator(&mut self, line: &mut Line<'a>) -> Result<Option<Terminator>> {
        let start = *line;
        Ok(Some(match line.next() {
            "jump" => Terminator::Jump(self.edge(line)?),
            name @ ("branch" | "branch.uniform") => Terminator::Branch {
                condition: self.operand(line)?,
                uniform: name != "branch",
                edges: [self.edge(line.after(",")?)?, self.edge(line.after(",")?)?],
            },
            "return" => Terminator::Return((!line.rest.is_empty()).then(|| self.operand(line)).transpose()?),
            "exit" => Terminator::Exit,
            "trap" => Terminator::Trap(line.location()?),
            "unreachable" => Terminator::Unreachable,
            _ => {
                *line = start;
                return Ok(None);
            }
        }))
    }

    fn edge(&mut self, line: &mut Line<'a>) -> Result<Edge> {
        let target = line.token("a block", |name| self.blocks.get(name).copied())?;
        Ok(Edge { target, args: line.list(|line| self.operand(line))? })
    }

    fn operand(&mut self, line: &mut Line<'a>) -> Result<Value> {
        let token = line.next();
        let value = if line.eat(":") {
            let ty = line.word("a type")?;
            match token {
                "undef" => Some(self.function.undefined(ty)),
                _ => literal(token, ty).map(|bits| self.function.constant(ty, bits)),
            }
        } else if let Ok(truth) = token.parse::<bool>() {
            Some(self.function.constant(Type::Bool, truth.into()))
        } else {
            self.values.get(token).copied()
        };
        value.ok_or_else(|| line.error(format!("expected a value, found `{token}`")))
    }
}

fn literal(token: &str, ty: Type) -> Option<u64> {
    match (token.strip_prefix("0x"), ty) {
        (Some(digits), _) => u64::from_str_radix(digits, 16).ok(),
        (_, Type::F32) => token.parse().ok().map(|number: f32| number.to_bits().into()),
        (_, Type::F64) => token.parse().ok().map(f64::to_bits),
        _ => token.parse().ok().map(|number: i128| number as u64),
    }
}

fn numbered<E: EntityRef>(token: &str, prefix: &str) -> Option<E> {
    token.strip_prefix(prefix)?.parse().ok().map(E::new)
}

/// What is left of one line.
#[derive(Clone, Copy)]
struct Line<'a> {
    rest: &'a str,
    number: usize,
}

impl<'a> Line<'a> {
    fn new((text, number): (&'a str, usize)) -> Self {
        Self { rest: text.split_once(';').map_or(text, |(code, _)| code).trim(), number }
    }

    /// The next punctuation mark or run of other characters, which is empty at the end.
    fn peek(&self) -> &'a str {
        let end = self.rest.find(|c: char| c.is_ascii_whitespace() || "()[]{},:=!".contains(c));
        &self.rest[..end.map_or(self.rest.len(), |end| end.max(1))]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = self.rest[token.len()..].trim_start();
        token
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next() == token
    }

    fn error(&self, message: String) -> ReadError {
        ReadError { line: self.number, message }
    }

    fn token<T>(&mut self, expected: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let token = self.next();
        read(token).ok_or_else(|| self.error(format!("expected {expected}, found `{token}`")))
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        self.token(&format!("`{wanted}`"), |token| (token == wanted).then_some(()))
    }

    fn after(&mut self, wanted: &str) -> Result<&mut Self> {
        self.expect(wanted).map(|()| self)
    }

    fn end(&mut self) -> Result<()> {
        self.token("the end of the line", |token| token.is_empty().then_some(()))
    }

    fn word<W: Word>(&mut self, expected: &str) -> Result<W> {
        self.token(expected, W::from_word)
    }

    fn number<N: FromStr>(&mut self) -> Result<N> {
        self.token("a number", |token| token.parse().ok())
    }

    fn name(&mut self) -> Result<String> {
        self.token("`@` and a name", |token| token.strip_prefix('@').map(str::to_owned))
    }

    fn symbol(&mut self, symbols: &Symbols<'_>) -> Result<Symbol> {
        self.token("a function or a variable", |token| {
            let by_number = numbered(token, "f").map(Symbol::Function).or(numbered(token, "g").map(Symbol::Variable));
            symbols.get(token).copied().or(by_number)
        })
    }

    /// Items in parentheses, or none if no parenthesis follows.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.eat("(") {
            while !self.eat(")") {
                items.push(item(if items.is_empty() { self } else { self.after(",")? })?);
            }
        }
        Ok(items)
    }

    fn extent(&mut self) -> Result<Extent> {
        let extent = Extent { size: self.after("[")?.number()?, align: self.after(",")?.number()? };
        self.expect("]").map(|()| extent)
    }

    fn block_size(&mut self, keyword: &str) -> Result<Option<[u32; 3]>> {
        if !self.eat(keyword) {
            return Ok(None);
        }
        let sizes = self.list(Self::number)?;
        sizes.try_into().map(Some).map_err(|_| self.error(format!("`{keyword}` takes three sizes")))
    }

    fn location(&mut self) -> Result<Location> {
        let mut location = Location::default();
        if self.eat("!") {
            location.ptx_line = self.number()?;
            if self.eat(",") {
                let file = self.token("a file", |token| numbered(token, "file"))?;
                location.source = Some((file, self.after(",")?.number()?));
            }
        }
        Ok(location)
    }
}
