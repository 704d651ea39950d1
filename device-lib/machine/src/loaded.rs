//! A module whose variables have memory.

use oxacc_ir::{EntityRef, FunctionId, Module, SecondaryMap, Space, Symbol, VariableId};

use crate::DeviceAddress;

/// Where a module's variables lie. It depends on the module alone, so compiled code may embed it.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Into the module's memory; for a shared variable, into a block's shared memory.
    pub offsets: SecondaryMap<VariableId, u64>,
    /// The size of the module's memory, which holds the global and constant variables.
    pub memory_size: u64,
    /// The size of a block's static shared memory. The dynamic part follows it.
    pub shared_size: u64,
}

impl Layout {
    /// The alignment of both memories, and the greatest that a variable may ask for.
    pub const ALIGN: u64 = 4096;

    /// Places the variables.
    pub fn new(module: &Module) -> Self {
        let mut layout = Self { offsets: SecondaryMap::new(), memory_size: 0, shared_size: 0 };
        let mut variables: Vec<_> = module.variables.iter().collect();
        variables.sort_by_key(|(_, variable)| variable.size.map_or(u32::MAX - variable.align, |_| 0));
        for (id, variable) in variables {
            let end = if variable.space == Space::Shared { &mut layout.shared_size } else { &mut layout.memory_size };
            // A card aligns dynamic shared memory whatever is declared, and GCC's low-latency pool relies on that.
            let align = if variable.size.is_none() { variable.align.max(16) } else { variable.align };
            layout.offsets[id] = end.next_multiple_of(align.into());
            *end = layout.offsets[id] + variable.size.map_or(0, |size| size.max(1));
        }
        layout
    }

    /// The value of [`oxacc_ir::Op::FunctionAddress`].
    pub fn function_address(function: FunctionId) -> u64 {
        0x1000 + 16 * function.index() as u64
    }

    /// The function that would have this address, which a module may lack.
    pub fn function_at(address: u64) -> Option<FunctionId> {
        let function = FunctionId::new((address.wrapping_sub(0x1000) / 16 % (1 << 31)) as usize);
        (Self::function_address(function) == address).then_some(function)
    }
}

/// A module on the CPU device.
#[derive(Debug)]
pub struct LoadedModule {
    /// The code.
    pub module: Module,
    /// Where the variables lie.
    pub layout: Layout,
    /// The start of the module's memory.
    pub memory: DeviceAddress,
}

impl LoadedModule {
    /// Writes the variables' initial values into `memory`.
    ///
    /// # Safety
    ///
    /// `memory` must be [`Layout::memory_size`] zeroed bytes of the CPU device, aligned to [`Layout::ALIGN`], that
    /// outlive every use of the module.
    pub unsafe fn new(module: Module, layout: Layout, memory: DeviceAddress) -> Self {
        let loaded = Self { module, layout, memory };
        for (id, variable) in loaded.module.variables.iter().filter(|(_, variable)| variable.space != Space::Shared) {
            let size = variable.size.unwrap_or(0) as usize;
            // SAFETY: the layout puts the variable within the memory, which the caller vouches for.
            let bytes = unsafe { std::slice::from_raw_parts_mut(loaded.variable_address(id).to_real(), size) };
            bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
            for relocation in &variable.relocations {
                let address = match relocation.target {
                    Symbol::Function(function) => Layout::function_address(function),
                    Symbol::Variable(variable) => loaded.variable_address(variable).0,
                };
                let address = address.wrapping_add_signed(relocation.addend);
                bytes[relocation.offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
            }
        }
        loaded
    }

    /// The value of [`oxacc_ir::Op::VariableAddress`].
    pub fn variable_address(&self, variable: VariableId) -> DeviceAddress {
        let base = if self.module.variables[variable].space == Space::Shared { DeviceAddress(0) } else { self.memory };
        base.offset(self.layout.offsets[variable])
    }
}
