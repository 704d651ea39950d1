//! Turns LLVM's assembly into a listing for people: the code alone, with the source line of each run of instructions.

use oxacc_ir::{EntityRef, FileId, Module};

use crate::run::SITES;

/// The `.loc` directives in `assembly` number the rows of its table of sites.
pub fn with_lines(assembly: &str, module: &Module) -> String {
    let first_number = |line: &str, directive: &str, skip: usize| -> Option<usize> {
        line.trim_start().strip_prefix(directive)?.split_whitespace().nth(skip)?.parse().ok()
    };
    let table = assembly.lines().skip_while(|line| line.strip_suffix(':') != Some(SITES)).skip(1);
    let words: Vec<_> = table.map_while(|line| first_number(line, ".long", 0)).collect();
    let describe = |site: usize| match *words.as_chunks().0.get(site.checked_sub(1)?)? {
        [0, 0, _] => None,
        [line, 0, _] => Some(format!("PTX line {line}")),
        [_, file, line] => Some(format!("{}:{line}", module.files.get(FileId::new(file - 1))?)),
    };
    let (mut listing, mut current) = (String::new(), None);
    let is_data = |line: &&str| line.trim_start().starts_with(".type") && line.contains("@object");
    for line in assembly.lines().take_while(|line| !is_data(line)) {
        if let Some(site) = first_number(line, ".loc", 1) {
            if let Some(place) = describe(site).filter(|place| current.as_ref() != Some(place)) {
                listing += &format!("\t# {}\n", current.insert(place));
            }
        } else if ![".cfi", ".Ltmp", ".file"].iter().any(|noise| line.trim_start().starts_with(noise)) {
            listing += line;
            listing.push('\n');
        }
    }
    listing
}
