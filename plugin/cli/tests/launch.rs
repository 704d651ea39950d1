//! `oxacc launch` runs a kernel on each device, and names what is wrong with a request.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// `y[i] += a * x[i]` for `i` below `n`, over a grid of two dimensions.
const SAXPY: &str = "
.version 6.0
.target sm_50
.address_size 64
.visible .entry saxpy(.param .u32 n, .param .f32 a, .param .u64 x, .param .u64 y) {
    .reg .u32 %i, %n, %part<4>;
    .reg .u64 %x, %y;
    .reg .f32 %a, %u, %v;
    .reg .pred %outside;
    mov.u32 %part0, %ctaid.y;
    mov.u32 %part1, %ntid.x;
    mov.u32 %part2, %tid.x;
    mad.lo.u32 %i, %part0, %part1, %part2;
    ld.param.u32 %n, [n];
    setp.ge.u32 %outside, %i, %n;
    @%outside ret;
    ld.param.f32 %a, [a];
    ld.param.u64 %x, [x];
    ld.param.u64 %y, [y];
    mad.wide.u32 %x, %i, 4, %x;
    mad.wide.u32 %y, %i, 4, %y;
    ld.f32 %u, [%x];
    ld.f32 %v, [%y];
    fma.rn.f32 %v, %a, %u, %v;
    st.f32 [%y], %v;
    ret;
}";

/// Standard output if `arguments` succeed, and standard error if they fail.
fn launch(folder: &TempDir, arguments: &str) -> Result<String, String> {
    // As an editor on Windows would save it.
    fs::write(folder.path().join("saxpy.ptx"), format!("\u{feff}{}", SAXPY.replace('\n', "\r\n"))).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_oxacc"));
    command.arg("launch").args(arguments.split(' ')).current_dir(folder).env("OXACC_DEVICE", "cpu");
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn results_are_printed_or_saved() {
    let folder = TempDir::new().unwrap();
    for device in ["cpu", "cuda-on-cpu"] {
        let call = format!("--device {device} --grid 1,2 --block 3 --repeat 2 saxpy.ptx saxpy i32=5 f32=2");
        let printed = launch(&folder, &format!("{call} in:f32:5=index out:f32:6=0.5"));
        assert_eq!(printed.unwrap(), "0.5 2.5 4.5 6.5 8.5 0.5\n");
        assert_eq!(launch(&folder, &format!("{call} in:f32:5=index out:f32:5 --save 4=y.bin")).unwrap(), "");
        assert_eq!(launch(&folder, &format!("{call} in:f32=@y.bin out:f32:5")).unwrap(), "0.0 4.0 8.0 12.0 16.0\n");
    }
}

#[test]
fn each_mistake_is_named() {
    let folder = TempDir::new().unwrap();
    for (arguments, message) in [
        ("absent.ptx saxpy", "cannot read absent.ptx"),
        ("saxpy.ptx daxpy", "daxpy"),
        ("saxpy.ptx saxpy i32=1", "takes 4 arguments"),
        ("saxpy.ptx saxpy i32=1 f64=2 in:f32:1 out:f32:1", "argument 2 has 8 bytes"),
        ("--block 2000 saxpy.ptx saxpy i32=1 f32=2 in:f32:1 out:f32:1", "2000"),
        ("--save 1=n.bin saxpy.ptx saxpy i32=1 f32=2 in:f32:1 out:f32:1", "not a buffer"),
        ("saxpy.ptx saxpy i32=1 f32=2 u64=0 out:f32:1", "illegal memory access"),
    ] {
        let error = launch(&folder, arguments).unwrap_err();
        assert!(error.contains(message), "{arguments}: {error}");
    }
}
