//! Compiles neighbouring OpenMP regions together, once a program has shown that it runs several of them.
//!
//! Most of a region's code is libgomp's, and its kernel differs from the next only in the body that it hands to
//! libgomp. So a batch is one kernel that takes the body's address as a further parameter.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use oxacc_ir::{Access, Extent, Function, FunctionId, KernelParameter, Location, Op, Space, Type, Value};
use oxacc_machine::{Dim3, Fault, Kernel, Launch, Layout, LoadedModule};

/// The regions in a batch.
const SIZE: usize = 32;
/// How many of them are compiled alone first. A short program then compiles only what it runs.
const ALONE: usize = 2;
/// The bytes of a region's own parameters.
const PARAMETER_BYTES: usize = 24;

/// The batches that have been asked for.
#[derive(Default)]
pub struct Batches(Mutex<Vec<Batch>>);

struct Batch {
    module: Weak<LoadedModule>,
    first: FunctionId,
    block: Dim3,
    requests: usize,
    compiled: Option<Arc<dyn Kernel>>,
}

impl Batches {
    /// The region as a member of its batch, unless it is to be compiled alone. `compile` is tried once for a batch.
    pub fn member(
        &self,
        loaded: &Arc<LoadedModule>,
        kernel: FunctionId,
        block: Dim3,
        compile: impl FnOnce(&Arc<LoadedModule>) -> Option<Arc<dyn Kernel>>,
    ) -> Option<Arc<dyn Kernel>> {
        let own = &loaded.module.functions[kernel];
        let alike = loaded.module.functions.iter().filter(|(_, other)| differ_only_in_body(own, other));
        let regions: Vec<_> = alike.filter_map(|(id, function)| Some((id, body_of(function)?.1))).collect();
        let members = regions.chunks(SIZE).find(|members| members.iter().any(|&(id, _)| id == kernel))?;

        let mut batches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        batches.retain(|batch| batch.module.strong_count() > 0);
        let (module, first) = (Arc::downgrade(loaded), members[0].0);
        let known = batches.iter().position(|it| it.module.ptr_eq(&module) && (it.first, it.block) == (first, block));
        let batch = match known {
            Some(index) => &mut batches[index],
            None => batches.push_mut(Batch { module, first, block, requests: 0, compiled: None }),
        };
        batch.requests += 1;
        if batch.requests == ALONE + 1 && members.len() > batch.requests {
            let mut module = loaded.module.clone();
            module.functions[kernel] = with_body_as_parameter(own, members.iter().map(|&(_, body)| body))?;
            batch.compiled =
                compile(&Arc::new(LoadedModule { module, layout: loaded.layout.clone(), memory: loaded.memory }));
        }
        Some(Arc::new(Member { batch: batch.compiled.clone()?, body: Layout::function_address(body_of(own)?.1) }))
    }
}

/// The one instruction of a region's kernel that takes a function's address, and that function.
fn body_of(kernel: &Function) -> Option<(Value, FunctionId)> {
    let address = |value| if let Op::FunctionAddress(id) = kernel.op(value)? { Some((value, id)) } else { None };
    let found: Vec<_> = kernel.values.keys().filter_map(address).collect();
    let parameter_bytes = kernel.kernel.as_ref()?.parameter_ranges().last()?.end;
    found.first().copied().filter(|_| found.len() == 1 && parameter_bytes == PARAMETER_BYTES)
}

fn differ_only_in_body(a: &Function, b: &Function) -> bool {
    let is_address = |function: &Function, value| matches!(function.op(value), Some(Op::FunctionAddress(_)));
    let agree = |value| a.values[value].def == b.values[value].def || (is_address(a, value) && is_address(b, value));
    a.kernel == b.kernel && a.values.len() == b.values.len() && a.blocks == b.blocks && a.values.keys().all(agree)
}

fn with_body_as_parameter(kernel: &Function, bodies: impl Iterator<Item = FunctionId>) -> Option<Function> {
    let (mut kernel, (address, _)) = (kernel.clone(), body_of(kernel)?);
    let parameters = &mut kernel.kernel.as_mut()?.parameters;
    parameters.push(KernelParameter { scalar: Some(Type::I64), extent: Extent { size: 8, align: 8 } });
    // Taking the bodies' addresses, though to no use, makes them targets of libgomp's indirect call.
    let ops = [Op::ParameterAddress(parameters.len() as u32 - 1)].into_iter().chain(bodies.map(Op::FunctionAddress));
    let added: Vec<_> = ops.map(|op| kernel.new_inst(op, Type::I64, &[], Location::default())).collect();
    kernel.replace_inst(address, Op::Load(Access::plain(Space::Param)), &added[..1]);
    let entry = kernel.entry;
    kernel.blocks[entry].insts.splice(0..0, added);
    Some(kernel)
}

struct Member {
    batch: Arc<dyn Kernel>,
    body: u64,
}

impl Kernel for Member {
    unsafe fn run_blocks(&self, launch: &Launch<'_>, blocks: Range<u64>) -> Result<(), Box<Fault>> {
        #[repr(align(16))]
        struct Parameters([u8; PARAMETER_BYTES + 8]);

        let mut parameters = Parameters([0; _]);
        let (own, body) = parameters.0.split_at_mut(PARAMETER_BYTES);
        own.copy_from_slice(&launch.parameters[..PARAMETER_BYTES]);
        body.copy_from_slice(&self.body.to_le_bytes());
        // SAFETY: given this body the batch does what the region does, and the caller vouches for that.
        unsafe { self.batch.run_blocks(&Launch { parameters: &parameters.0, ..*launch }, blocks) }
    }
}
