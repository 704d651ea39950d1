//! Resolving, dropping and renaming symbols.

use oxacc_ptx::{Error, Keep, Module, Source};

use crate::{HEADER, parse};

fn link_keeping(modules: &[&str], keep: Keep) -> Result<Module, Error> {
    let source = |(text, number)| Source::new(format!("{number}.ptx"), format!("{HEADER}{text}"));
    oxacc_ptx::link(&modules.iter().zip(1..).map(source).collect::<Vec<_>>(), keep)
}

fn link(modules: &[&str]) -> Result<Module, Error> {
    link_keeping(modules, Keep::Variables(&[]))
}

#[track_caller]
fn links_to(modules: &[&str], expected: &str) {
    assert_eq!(link(modules).unwrap().to_string(), parse(expected).unwrap().to_string());
}

const CALLS_F: &str = ".extern .func f; .entry k { call f; }";

#[test]
fn only_what_a_kernel_reaches_stays_and_all_is_declared_first() {
    links_to(
        &[
            ".extern .func missing; .func unused { call missing; } .extern .func f; .entry k { call f; }",
            ".func g { ret; } .global .u8 spare; .const .u64 table = g; .visible .func f { ld.u64 %d, [table]; }",
        ],
        ".func g; .visible .func f; .entry k; .const .u64 table = g;
         .func g { ret; } .visible .func f { ld.u64 %d, [table]; } .entry k { call f; }",
    );
}

#[test]
fn named_variables_stay() {
    let names = |keep| {
        let module = link_keeping(&[".global .u8 a; .global .u8 b; .extern .global .u8 c;"], keep).unwrap();
        module.variables().map(|variable| variable.name.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(names(Keep::AllVariables), ["a", "b"]);
    assert_eq!(names(Keep::Variables(&["b", "c", "absent"])), ["b"]);
}

#[test]
fn a_strong_definition_beats_a_weak_one_even_in_its_own_module() {
    let (weak, strong) = (".weak .func f { trap; } .entry k { call f; }", ".visible .func f { ret; }");
    for modules in [[weak, strong], [strong, weak]] {
        assert!(!link(&modules).unwrap().to_string().contains("trap"));
    }
    let text = link(&[CALLS_F, ".weak .func f { exit; }", ".weak .func f { trap; }"]).unwrap().to_string();
    assert!(text.contains("exit") && !text.contains("trap"));
}

#[test]
fn the_largest_common_variable_wins() {
    let module = link_keeping(
        &[".common .global .u8 x[2];", ".common .global .u8 x[9];", ".common .global .u8 x[4];"],
        Keep::AllVariables,
    );
    assert_eq!(module.unwrap().variables().map(|variable| variable.size()).collect::<Vec<_>>(), [Some(9)]);
}

#[test]
fn a_local_symbol_gives_up_its_name_except_where_a_register_hides_it() {
    links_to(
        &[
            ".global .u8 x = 1; .extern .func f; .entry k { ld.u8 %r, [x]; call f; }",
            ".global .u8 x = 2; .visible .func f { { .reg .u64 x; ld.u8 %r, [x]; } ld.u8 %r, [x+1]; }",
        ],
        ".visible .func f; .entry k; .global .u8 x = 2; .global .u8 x$m0 = 1;
         .visible .func f { { .reg .u64 x; ld.u8 %r, [x]; } ld.u8 %r, [x+1]; } .entry k { ld.u8 %r, [x$m0]; call f; }",
    );
}

#[test]
fn a_name_that_the_host_looks_up_finds_the_visible_variable() {
    let module = link_keeping(&[".global .u8 x[1];", ".visible .global .u8 x[2];"], Keep::Variables(&["x"])).unwrap();
    assert_eq!(module.variables().find(|variable| variable.name == "x").unwrap().size(), Some(2));
}

#[test]
fn an_alias_stands_for_its_function() {
    links_to(
        &[CALLS_F, ".visible .func f; .func g { ret; } .alias f, g;"],
        ".func g; .entry k; .func g { ret; } .entry k { call g; }",
    );
}

#[test]
fn files_are_numbered_afresh() {
    links_to(
        &[
            ".file 1 \"a.c\" .file 2 \"unused.c\" .extern .func f; .entry k { .loc 1 5 0 call f; }",
            ".visible .func f { .loc 1 7 0 .loc 9 1 0 .loc 2 8 0 ret; } .file 1 \"b.c\" .file 2 \"a.c\"",
        ],
        ".file 1 \"b.c\" .file 2 \"a.c\" .visible .func f; .entry k;
         .visible .func f { .loc 1 7 0 .loc 2 8 0 ret; } .entry k { .loc 2 5 0 call f; }",
    );
}

#[test]
fn the_device_provides_some_symbols() {
    let text = ".extern .func free (.param .u64 p); .extern .shared .u8 dynamic[]; .entry k { mov.u64 %d, dynamic; call free, (%d); }";
    assert!(link(&[text]).unwrap().to_string().contains(".extern .func free"));
}

#[test]
fn the_one_line_modules_of_mkoffload_link() {
    let table = ".version 7.3.target sm_52.file 1 \"<dummy>\".extern .func f ();.visible .global .u64 table[] = {0,f};";
    let sources = [Source::new("table", table), Source::new("code", format!("{HEADER}.visible .func f {{ ret; }}"))];
    let module = oxacc_ptx::link(&sources, Keep::Variables(&["table"])).unwrap();
    assert!(module.to_string().starts_with(".version 7.3\n.target sm_70\n.address_size 64\n"));
    assert_eq!(module.functions().count(), 2);
}

#[test]
fn a_linked_module_splits_into_what_is_left_of_its_sources() {
    let modules = [
        ".extern .func f; .extern .func free; .extern .shared .u8 x[4]; .entry k { call f; call free; st.u8 [x], 1; }",
        ".visible .func unused {}",
        ".visible .shared .u8 x[4]; .global .u8 own; .visible .func f; .func g { st.u8 [own], 1; } .alias f, g;",
    ];
    let expected = [
        ".extern .func free; .extern .func g; .extern .shared .u8 x[4]; .entry k; .entry k { call g; call free; st.u8 [x], 1; }",
        ".visible .func g; .visible .shared .u8 x[4]; .global .u8 own; .visible .func g { st.u8 [own], 1; }",
    ];
    assert_eq!(oxacc_ptx::split(link(&modules).unwrap()), expected.map(|items| parse(items).unwrap()));
}

#[test]
fn a_long_chain_of_calls_does_not_overflow_the_stack() {
    let chain: String = (0..50_000).map(|link| format!(".func f{} {{ call f{link}; }}\n", link + 1)).collect();
    let module = link(&[&format!(".func f0 {{ ret; }} {chain} .entry k {{ call f50000; }}")]).unwrap();
    assert_eq!(module.functions().count(), 2 * 50_002);
}

#[test]
fn modules_that_do_not_fit_are_refused_with_the_place() {
    for (modules, message, places) in [
        (&[CALLS_F][..], "undefined symbol: no module defines the function `f`", &["1.ptx:2:29"][..]),
        (&[CALLS_F, ".func f { ret; }"], "no module defines the function `f`", &["1.ptx"]),
        (&[".extern .shared .u8 x[4]; .entry k { ld.u8 %r, [x]; }"], "no module defines the variable `x`", &["1.ptx"]),
        (
            &[".extern .global .u64 __stack_chk_guard; .entry k { ld.u64 %r, [__stack_chk_guard]; }"],
            "-fno-stack-protector",
            &[],
        ),
        (&[".visible .func f {}", ".visible .func f {}"], "`f` is defined twice", &["2.ptx", "1.ptx"]),
        (&[".global .u8 x;\n.global .u8 x;"], "`x` is defined twice", &["1.ptx:3", "1.ptx:2"]),
        (
            &[CALLS_F, ".visible .global .u8 f;"],
            "a function in one module and a variable in another",
            &["2.ptx", "1.ptx"],
        ),
        (&[".func f; .alias f, g;"], "an alias joins", &["1.ptx"]),
        (&[], "there is no PTX to link", &[]),
    ] {
        let error = link(modules).unwrap_err();
        assert!(error.message().contains(message), "{error}");
        assert!(places.iter().all(|place| error.to_string().contains(place)), "{error}");
    }
    let narrow = [Source::new("a", HEADER), Source::new("b", HEADER.replace("64", "32"))];
    assert!(oxacc_ptx::link(&narrow, Keep::AllVariables).unwrap_err().message().contains("32-bit and 64-bit"));
}
