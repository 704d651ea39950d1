//! Parsing what the printer writes gives the same module, for any module.

use oxacc_ptx::ast::*;
use oxacc_ptx::{Source, Span};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

fn name() -> impl Strategy<Value = Name> {
    select(&[
        "a",
        "_",
        "%r1",
        "$L__7",
        "generic",
        "call",
        "f$_omp_fn$0",
        "%tid.x",
        "a_name_that_is_too_long_to_be_inline",
    ])
    .prop_map(Name::new)
}

fn number() -> impl Strategy<Value = i64> {
    prop_oneof![-9..9i64, select(&[i64::MIN, i64::MAX]), any::<i64>()]
}

fn literal() -> impl Strategy<Value = Literal> {
    prop_oneof![
        number().prop_map(Literal::Int),
        any::<u32>().prop_map(Literal::F32),
        any::<u64>().prop_map(Literal::F64)
    ]
}

fn text() -> impl Strategy<Value = String> {
    vec(select(&["a.c", "/", " ", "\"", "\\", "\n", "7", "é", "\0"]), 0..5).prop_map(|parts| parts.concat())
}

fn initializer() -> impl Strategy<Value = Initializer> {
    let address = (name(), number(), any::<bool>(), maybe(any::<u64>())).prop_map(|(name, offset, generic, mask)| {
        Initializer::Address(Box::new(SymbolAddress { name, offset, generic, mask }))
    });
    let leaf = prop_oneof![literal().prop_map(Initializer::Literal), address];
    leaf.prop_recursive(2, 8, 3, |inner| vec(inner, 0..3).prop_map(Initializer::List))
}

fn parameter() -> impl Strategy<Value = Variable> {
    let align = || maybe(select(&[1, 8, 1 << 31]));
    let pointer = maybe((maybe(select(Space::ALL)), align()).prop_map(|(space, align)| Pointer { space, align }));
    let shape = (select(&[1, 2, 4]), maybe(any::<u32>()), vec(maybe(any::<u64>()), 0..3));
    (select(Space::ALL), select(Type::ALL), name(), any::<bool>(), align(), pointer, shape).prop_map(
        |(space, ty, name, managed, align, pointer, (lanes, range, dimensions))| Variable {
            managed,
            align,
            lanes,
            pointer,
            range,
            dimensions,
            ..Variable::scalar(space, ty, name)
        },
    )
}

fn variable() -> impl Strategy<Value = Variable> {
    (parameter(), maybe(initializer())).prop_map(|(variable, initializer)| Variable { initializer, ..variable })
}

fn signature() -> impl Strategy<Value = Signature> {
    let attribute = (select(&["maxntid", "noreturn"]), vec(any::<u32>(), 0..3))
        .prop_map(|(name, values)| Attribute { name: name.into(), values });
    (vec(parameter(), 0..2), vec(parameter(), 0..3), vec(attribute, 0..2))
        .prop_map(|(returns, params, attributes)| Signature { returns, params, attributes })
}

fn operand() -> impl Strategy<Value = Operand> {
    let leaf = prop_oneof![
        name().prop_map(Operand::Name),
        literal().prop_map(Operand::Literal),
        (name(), number()).prop_map(|(name, offset)| Operand::Offset(name, offset | 1)),
        (name(), number()).prop_map(|(name, index)| Operand::Element(name, index)),
        name().prop_map(Operand::Not),
        (maybe(name()), number()).prop_map(|(base, offset)| Operand::Address(base, offset)),
        (name(), name()).prop_map(|(a, b)| Operand::Pair(Box::new([Operand::Name(a), Operand::Name(b)]))),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        let image = (name(), inner.clone()).prop_map(|(name, place)| Operand::Image(vec![Operand::Name(name), place]));
        prop_oneof![vec(inner, 0..3).prop_map(Operand::Vector), image]
    })
}

fn instruction() -> impl Strategy<Value = Instruction> {
    let guard = maybe((name(), any::<bool>()).prop_map(|(register, negated)| Guard { register, negated }));
    let plain =
        (select(&["ret", "ld.shared::cta.v2.u32", "tex.1d.v4.f32.s32", "ld.global.L2::128B.b8"]), vec(operand(), 0..4));
    let call = vec(prop_oneof![name().prop_map(Operand::Name), vec(operand(), 0..3).prop_map(Operand::List)], 1..4);
    (guard, prop_oneof![4 => plain, 1 => (select(&["call", "call.uni"]), call)]).prop_map(
        |(guard, (opcode, operands))| Instruction { guard, opcode: opcode.into(), operands, span: Span::default() },
    )
}

fn body() -> impl Strategy<Value = Vec<Statement>> {
    let statement = prop_oneof![
        4 => instruction().prop_map(Statement::Instruction),
        1 => variable().prop_map(|variable| Statement::Declaration(Box::new(variable))),
        1 => name().prop_map(|name| Statement::Label(name, Span::default())),
        1 => any::<[u32; 3]>().prop_map(|[file, line, column]| Statement::Location(Location { file, line, column })),
        1 => text().prop_map(Statement::Pragma),
        1 => (name(), signature()).prop_map(|(name, signature)| Statement::Prototype(name, Box::new(signature))),
        1 => (name(), vec(name(), 1..3)).prop_map(|(name, targets)| Statement::CallTargets(name, targets)),
        1 => (name(), vec(name(), 1..3)).prop_map(|(name, targets)| Statement::BranchTargets(name, targets)),
    ];
    vec(statement, 0..5).prop_recursive(2, 6, 2, |inner| {
        (inner.clone(), inner)
            .prop_map(|(scope, rest)| [vec![Statement::Open], scope, vec![Statement::Close], rest].concat())
    })
}

fn item() -> impl Strategy<Value = Item> {
    let linkage = || maybe(select(Linkage::ALL));
    let function = (linkage(), any::<bool>(), name(), signature(), maybe(body())).prop_map(
        |(linkage, is_kernel, name, signature, body)| {
            let is_kernel = is_kernel && signature.returns.is_empty();
            Item::Function(Function { linkage, is_kernel, name, signature, body, span: Span::default() })
        },
    );
    prop_oneof![
        4 => function,
        2 => (linkage(), variable()).prop_map(|(linkage, variable)| Item::Variable(Variable { linkage, ..variable })),
        1 => (name(), name()).prop_map(|(name, target)| Item::Alias(Alias { name, target, span: Span::default() })),
        1 => (any::<u32>(), text()).prop_map(|(index, path)| Item::File(File { index, path })),
        1 => text().prop_map(Item::Pragma),
    ]
}

fn module() -> impl Strategy<Value = Module> {
    let target = (0..200u32, select(&["", "a"]), vec(Just(Name::new("texmode_unified")), 0..2))
        .prop_map(|(sm, suffix, options)| Target { sm, suffix: suffix.into(), options });
    (0..20u32, 0..20u32, target, maybe(select(&[32, 64])), vec(item(), 0..4)).prop_map(
        |(major, minor, target, address_size, items)| Module {
            version: Version { major, minor },
            target,
            address_size,
            header: Span::default(),
            items,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn parsing_what_is_printed_gives_the_same_module(module in module()) {
        let text = module.to_string();
        let parsed = oxacc_ptx::parse(&Source::new("printed.ptx", &text)).map_err(|error| TestCaseError::fail(error.to_string()))?;
        prop_assert_eq!(parsed, module, "{}", text);
    }
}
