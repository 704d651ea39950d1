//! DejaGnu's target selectors, answered for an x86-64 Linux host that offloads to nvptx.

use std::arch::is_x86_feature_detected;

use anyhow::{Result, bail};

use super::tcl;
use crate::{CudaToolkit, Device, Language};

const TRIPLET: &str = "x86_64-pc-linux-gnu";

/// Effective targets that hold on every device that we run the tests on.
const ALWAYS: &str = "__float128 alias alloca c99_runtime cas_int exceptions fd_truncate fortran_integer_16 \
    fortran_large_int fortran_large_real fortran_real_10 fortran_real_16 hostedlib int128 int32plus large_long_double \
    libatomic_available lp64 lto native nonpic offload_device offload_device_any offload_device_any_nvptx \
    offload_device_nonshared_as offload_device_nvptx offload_target_any offload_target_nvptx \
    openacc_nvidia_accel_present openacc_nvidia_accel_selected pthread size32plus sse2 sse2_runtime sync_int_long tls \
    tls_runtime trampolines vect_simd_clones weak weak_undefined x86";

/// Effective targets that hold on none of them.
const NEVER: &str = "gomp_hip_header_amd gomp_hip_header_nvidia gomp_hipfort_module gomp_libamdhip64 gomp_libhipblas \
    ia32 ilp32 libmemkind libnuma llp64 offload_device_any_intel_mic offload_device_gcn offload_device_intel_mic \
    offload_device_shared_as offload_target_amdgcn offload_target_amdgcn_with_xnack omp_usm openacc_host_selected \
    openacc_radeon_accel_present openacc_radeon_accel_selected run_expensive_tests";

/// What a selector can ask about.
pub struct Facts<'a> {
    /// The language that the test is compiled as.
    pub language: Language,
    /// Where it will run.
    pub device: Device,
    /// NVIDIA's headers and libraries, if the device has a driver.
    pub cuda: Option<&'a CudaToolkit>,
    /// The compiler options so far.
    pub flags: &'a [String],
}

impl Facts<'_> {
    /// Evaluates a list of triplets, an effective target, or an expression of those with `!`, `&&` and `||`.
    pub fn select(&self, expression: &str) -> Result<bool> {
        let words = tcl::words(expression)?;
        match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] => bail!("empty selector"),
            [word] if word == expression.trim() => self.holds(word),
            ["!", operand] => Ok(!self.select(operand)?),
            [left, "&&", ..] => Ok(self.select(left)? && self.select(&braced(&words[2..]))?),
            [left, "||", ..] => Ok(self.select(left)? || self.select(&braced(&words[2..]))?),
            _ => words.iter().try_fold(false, |any, word| Ok(any || self.select(word)?)),
        }
    }

    /// Whether every option of some entry of `list` is among the flags, as `dg-skip-if` and its kin ask.
    pub fn has_options(&self, list: &str) -> Result<bool> {
        let present = |option| self.flags.iter().any(|flag| tcl::glob_matches(option, flag));
        let entries = tcl::words(list)?;
        Ok(entries.iter().any(|entry| !entry.trim().is_empty() && entry.split_whitespace().all(present)))
    }

    fn holds(&self, name: &str) -> Result<bool> {
        // NVIDIA's libraries ship machine code, so they need a card.
        let library = |file| self.device.is_gpu() && self.cuda.is_some_and(|cuda| cuda.lib.join(file).exists());
        Ok(match name {
            _ if name.matches('-').count() >= 2 => tcl::glob_matches(name, TRIPLET),
            _ if ALWAYS.split(' ').any(|known| known == name) => true,
            _ if NEVER.split(' ').any(|known| known == name) => false,
            "c" => self.language == Language::C,
            "c++" | "c++11" | "c++14" | "c++17" => self.language == Language::Cxx,
            "__OPTIMIZE__" => self.flags.iter().rfind(|flag| flag.starts_with("-O")).is_some_and(|flag| flag != "-O0"),
            "avx_runtime" => is_x86_feature_detected!("avx"),
            "avx2_runtime" => is_x86_feature_detected!("avx2"),
            "avx512f_runtime" => is_x86_feature_detected!("avx512f"),
            "omp_managedmem" => self.device.is_gpu(),
            "openacc_cuda" | "openacc_libcuda" => self.cuda.is_some(),
            "openacc_cudart" | "openacc_libcudart" => library("libcudart.so"),
            "openacc_cublas" | "openacc_libcublas" => library("libcublas.so"),
            _ => bail!("unknown effective target `{name}`"),
        })
    }
}

fn braced(words: &[String]) -> String {
    words.iter().map(|word| format!("{{{word}}} ")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_nest() {
        let flags = ["-O0".to_owned(), "-DA=1".to_owned()];
        let facts = Facts { language: Language::C, device: Device::Cpu, cuda: None, flags: &flags };
        for (expression, expected) in [
            ("*-*-*", true),
            (" i?86-*-* x86_64-*-* ", true),
            ("! { hppa*-*-hpux* }", true),
            ("offload_target_nvptx && { ! __OPTIMIZE__ }", true),
            ("{ c++ || openacc_cuda || c }", true),
            ("lp64 && { ! lp64 }", false),
            ("skip-all-targets", false),
        ] {
            assert_eq!(facts.select(expression).unwrap(), expected, "{expression}");
        }
        assert!(facts.select("never_heard_of").is_err());
        assert!(facts.has_options(r#""-O2" "-O0 -DA=*""#).unwrap());
        assert!(!facts.has_options(r#""-O0 -g""#).unwrap() && !facts.has_options(r#""""#).unwrap());
    }
}
