//! Numbers the places that instructions came from, so that a fault can name its line.
//!
//! LLVM is told that a site's number is a line, and records which machine code belongs to which.

use std::fmt::Write;

use oxacc_ir::{EntityRef, Location};
use rustc_hash::FxHashMap;

use crate::run;

/// The numbers below are those of the fixed nodes.
const FIRST_NODE: usize = 5;

#[derive(Default)]
pub struct Sites {
    numbers: FxHashMap<Location, u32>,
    /// Three words for each site, as [`run::SITES`] describes.
    table: Vec<u32>,
    /// The current function's node, and its nodes for sites.
    scope: usize,
    attachments: FxHashMap<u32, usize>,
    nodes: Vec<String>,
}

impl Sites {
    /// Returns the node of the function that the following instructions are in.
    pub fn open_function(&mut self) -> usize {
        self.attachments.clear();
        self.scope = self.add_node("distinct !DISubprogram(name: \"f\", file: !3, spFlags: DISPFlagDefinition, unit: !2, type: !DISubroutineType(types: !{}))".into());
        self.scope
    }

    /// Sites are numbered from 1.
    pub fn number(&mut self, location: Location) -> u32 {
        let next = self.numbers.len() as u32 + 1;
        *self.numbers.entry(location).or_insert_with(|| {
            let (file, line) = location.source.map_or((0, 0), |(file, line)| (file.index() as u32 + 1, line));
            self.table.extend([location.ptx_line, file, line]);
            next
        })
    }

    /// What to write after an instruction.
    pub fn attachment(&mut self, location: Location) -> String {
        let line = self.number(location);
        if !self.attachments.contains_key(&line) {
            let node = self.add_node(format!("!DILocation(line: {line}, scope: !{})", self.scope));
            self.attachments.insert(line, node);
        }
        format!(", !dbg !{}", self.attachments[&line])
    }

    /// What to write after the jump back in a loop that LLVM is not to vectorise again.
    pub fn vector_loop(&mut self) -> String {
        let node = FIRST_NODE + self.nodes.len();
        self.add_node(format!("distinct !{{!{node}, !{{!\"llvm.loop.isvectorized\", i32 1}}}}"));
        format!(", !llvm.loop !{node}")
    }

    fn add_node(&mut self, node: String) -> usize {
        self.nodes.push(node);
        FIRST_NODE + self.nodes.len() - 1
    }

    /// The table and the metadata.
    pub fn finish(self) -> String {
        let mut text = super::words(run::SITES, &self.table);
        text += "!llvm.dbg.cu = !{!2}\n!llvm.module.flags = !{!4}\n\
            !2 = distinct !DICompileUnit(language: DW_LANG_C, file: !3, emissionKind: LineTablesOnly)\n\
            !3 = !DIFile(filename: \"kernel\", directory: \"\")\n\
            !4 = !{i32 2, !\"Debug Info Version\", i32 3}\n";
        for (number, node) in (FIRST_NODE..).zip(&self.nodes) {
            let _ = writeln!(text, "!{number} = {node}");
        }
        text
    }
}
