//! Runs a kernel before and after its rewrites, and writes small kernels in GCC's style.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use oxacc_filetests::{Argument, Buffer, Case, Memory};
use oxacc_gpu::{
    Compiled, Gpu, Keep, Launch, OpenAccKernel, Options, Outcome, Plan, Rewrite, Rewrites, Source, ValueSlot,
};
use oxacc_interp::Interpreter;
use oxacc_ir::Type;
use oxacc_machine::{DeviceAddress, Dim3, LaunchShape};
use oxacc_testsuite::{CudaToolkit, Run};

/// So small a GPU that the few gangs of a test are packed.
pub fn small_gpu() -> Gpu {
    Gpu { multiprocessors: 0, ..Gpu::default() }
}

/// Compiles a case, as an OpenACC kernel if its shape is one that GCC could launch.
pub fn compile(case: &Case, gpu: Gpu, rewrites: Rewrites) -> Result<Compiled> {
    let LaunchShape { grid, block, .. } = case.shape;
    let is_openacc = block.x.is_multiple_of(32) && (block.z, grid.y, grid.z) == (1, 1, 1);
    let name = if is_openacc { Case::KERNEL } else { "another" };
    let openacc = &[OpenAccKernel { name, workers: Some(block.y), vector: Some(block.x) }];
    let source = Source::new("case.ptx", case.ptx.as_str());
    let compiled = oxacc_gpu::compile(&[source], Keep::AllVariables, &Options { gpu, rewrites, openacc })?;
    ensure!(compiled.not_rewritten.is_none(), "{:?}", compiled.not_rewritten);
    Ok(compiled)
}

/// Runs compiled code as the launch path would, and gives the buffers and the shape that it used.
pub fn run(case: &Case, compiled: &Compiled, pass_values: bool) -> Result<(Vec<Buffer>, LaunchShape)> {
    let rewritten = Case { ptx: compiled.ptx.clone(), ..case.clone() };
    let Some(plan) = &compiled.kernels[0].plan else {
        return Ok((rewritten.run(&Interpreter)??, case.shape));
    };
    let memory = Memory::new(case)?;
    let slots: Vec<_> = memory.arguments().iter().copied().map(DeviceAddress).collect();
    let values: Vec<_> = plan.value_slots().iter().map(|&slot| value_of(case, slot).filter(|_| pass_values)).collect();
    let launch = Launch { shape: case.shape, slots: &slots, values: &values, default_gangs: true };
    let table = if plan.needs_table(slots.len()) { memory.table() } else { DeviceAddress(0xbad) };
    let (shape, mut parameters) = (plan.shape(&launch), Vec::new());
    plan.parameters(&launch, table, &mut parameters);
    Ok((memory.launch(&Interpreter, rewritten.lower()?, shape, &parameters)??, shape))
}

fn value_of(case: &Case, slot: ValueSlot) -> Option<u64> {
    let Argument::Buffer(index) = case.arguments[slot.index] else { return None };
    // The launch path passes no value that another slot leads to as well.
    (case.arguments.iter().filter(|argument| matches!(argument, Argument::Buffer(other) if *other == index)).count()
        == 1)
        .then_some(())?;
    let Buffer { ty, values } = &case.buffers[index];
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(ty.bytes() as usize));
    Some(bytes.take(slot.size).zip(0..).map(|(byte, place)| u64::from(byte) << (8 * place)).sum())
}

/// Fails unless `ptxas` assembles the text for `sm`.
pub fn assemble(ptx: &str, sm: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("test.ptx"), ptx)?;
    let mut ptxas = Command::new(CudaToolkit::find()?.home.join("bin/ptxas"));
    ptxas.args([&format!("-arch=sm_{sm}"), "-O0", "test.ptx"]).current_dir(&folder).run()?.require_success()?;
    Ok(())
}

/// The elements of a [`Sample`]'s array.
pub const LENGTH: u64 = 512;

/// A kernel whose table holds `data`, an array of [`LENGTH`] words; `n`, a 32-bit count; and `cell`, one word.
///
/// Its body starts with those addresses in `%data`, `%count` and `%cell`, and with `%table`, `%lane`, `%worker`,
/// `%gang`, `%gangs` and the predicates `%other_lane` and `%other_worker`. It may use `%r0`, `%d0`, `%f0`, `%g0` and
/// `%p0` onwards, which are of 32 bits, 64 bits, single and double precision, and predicates.
pub struct Sample {
    pub case: Case,
    pub gpu: Gpu,
}

/// Runs `body` in lane 0 only.
pub fn in_lane_zero(body: &str) -> String {
    format!("{{ @%other_lane bra skip; {body} skip: bar.warp.sync -1; }}")
}

/// GCC's `loop gang vector` over `0..n`, with the index in `%i` and the address of `data[i]` in `%element`.
pub fn gang_loop(body: &str) -> String {
    let load = in_lane_zero("ld.u32 %n, [%count];");
    format!(
        "{{ .reg .u32 %n, %step, %chunk, %i, %end; .reg .u64 %element; .reg .pred %more;
            {load} shfl.sync.idx.b32 %n, %n, 0, 31, -1;
            shl.b32 %step, %gangs, 5; add.u32 %chunk, %n, -1; add.u32 %chunk, %chunk, %step; div.s32 %chunk, %chunk, %step;
            shl.b32 %chunk, %chunk, 5; mad.lo.u32 %i, %chunk, %gang, %lane; add.u32 %end, %i, %chunk; min.s32 %end, %end, %n;
            setp.lt.s32 %more, %i, %end; @!%more bra done;
          next:
            mad.wide.s32 %element, %i, 8, %data; {body}
            add.u32 %i, %i, 32; setp.lt.s32 %more, %i, %end; @%more bra next;
          done: }}"
    )
}

impl Sample {
    /// Twelve gangs of one warp, with `n` at 100.
    pub fn new(body: &str) -> Self {
        Self::with_declarations("", body)
    }

    pub fn with_declarations(declarations: &str, body: &str) -> Self {
        let ptx = format!(
            ".version 6.0 .target sm_35 .address_size 64
            {declarations}
            .entry kernel (.param .u64 arguments) {{
                .reg .u64 %table, %data, %count, %cell, %d<9>;
                .reg .u32 %lane, %worker, %gang, %gangs, %r<9>;
                .reg .f32 %f<9>; .reg .f64 %g<9>; .reg .pred %other_lane, %other_worker, %p<9>;
                ld.param.u64 %table, [arguments];
                ld.u64 %data, [%table]; ld.u64 %count, [%table+8]; ld.u64 %cell, [%table+16];
                mov.u32 %lane, %tid.x; mov.u32 %worker, %tid.y; mov.u32 %gang, %ctaid.x; mov.u32 %gangs, %nctaid.x;
                setp.ne.u32 %other_lane, %lane, 0; setp.ne.u32 %other_worker, %worker, 0;
                {body}
                ret;
            }}"
        );
        let buffer = |ty, values| Buffer { ty, values };
        let buffers =
            vec![buffer(Type::I64, (0..LENGTH).collect()), buffer(Type::I32, vec![100]), buffer(Type::I64, vec![3])];
        let shape = LaunchShape { grid: Dim3::new(12, 1, 1), block: Dim3::new(32, 1, 1), dynamic_shared: 0 };
        let arguments = (0..buffers.len()).map(Argument::Buffer).collect();
        Self { case: Case { ptx, shape, buffers, arguments, uses_table: true }, gpu: small_gpu() }
    }

    pub fn gangs(mut self, gangs: u32) -> Self {
        self.case.shape.grid.x = gangs;
        self
    }

    pub fn workers(mut self, workers: u32) -> Self {
        self.case.shape.block.y = workers;
        self
    }

    pub fn count(mut self, n: i32) -> Self {
        self.case.buffers[1].values = vec![n.cast_unsigned().into()];
        self
    }

    pub fn cell(mut self, bits: u64) -> Self {
        self.case.buffers[2].values = vec![bits];
        self
    }

    /// Rewrites the kernel, and checks that it does what it did before, with its values passed and without.
    pub fn check(&self) -> Checked {
        self.try_check().unwrap_or_else(|error| panic!("{error:#}"))
    }

    fn try_check(&self) -> Result<Checked> {
        let (case, compiled) = (&self.case, compile(&self.case, self.gpu, Rewrites::all())?);
        let expected = case.run(&Interpreter)??;
        let mut shapes = [case.shape; 2];
        for pass_values in [false, true] {
            let (found, shape) = run(case, &compiled, pass_values)?;
            Buffer::check(&found, &expected).with_context(|| compiled.ptx.clone())?;
            shapes[usize::from(pass_values)] = shape;
        }
        let (kernel, [shape_without_values, shape]) = (&compiled.kernels[0], shapes);
        let plan = kernel.plan.clone().context("the kernel has no plan")?;
        Ok(Checked { plan, shape, shape_without_values, buffers: expected, compiled })
    }
}

pub struct Checked {
    pub compiled: Compiled,
    pub plan: Plan,
    pub shape: LaunchShape,
    pub shape_without_values: LaunchShape,
    pub buffers: Vec<Buffer>,
}

impl Checked {
    pub fn outcome(&self, rewrite: Rewrite) -> &Outcome {
        &self.compiled.kernels[0].report[&rewrite]
    }

    #[track_caller]
    pub fn applies(&self, rewrite: Rewrite) -> &Self {
        let outcome = self.outcome(rewrite);
        assert!(outcome.applied > 0 && outcome.refusals.is_empty(), "{rewrite}: {outcome}\n{}", self.compiled.ptx);
        self
    }

    #[track_caller]
    pub fn refuses(&self, rewrite: Rewrite, reason: &str) -> &Self {
        let outcome = self.outcome(rewrite);
        assert!(outcome.applied == 0 && outcome.to_string().contains(reason), "{rewrite}: {outcome}");
        self
    }

    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.compiled.ptx.contains(text), "no `{text}` in\n{}", self.compiled.ptx);
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.compiled.ptx.contains(text), "`{text}` in\n{}", self.compiled.ptx);
        self
    }

    /// The number of gangs that ran when the values were passed.
    pub fn launched(&self) -> u32 {
        self.shape.grid.x * self.shape.block.z
    }
}
