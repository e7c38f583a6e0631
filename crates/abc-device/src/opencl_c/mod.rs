//! Translates OpenCL C to CUDA C++.
//!
//! `prelude.h` defines the types and built-in functions. Some syntax is valid in both languages
//! with different meanings, such as `(float4)(a, b, c, d)`, so a header alone cannot handle it.
//! The source is preprocessed here, so that `rewrite` sees that syntax whichever macro produced it.

mod condition;
mod macros;
mod preprocessor;
mod rewrite;
#[cfg(test)]
mod tests;
mod token;

use anyhow::{Context, Result};

use crate::program::{Api, KernelProgram};
use preprocessor::Preprocessor;

const PRELUDE: &str = include_str!("prelude.h");
const PREDEFINED_MACROS: &str = "
#define __OPENCL_VERSION__ 120
#define __OPENCL_C_VERSION__ 120
#define CL_VERSION_1_0 100
#define CL_VERSION_1_1 110
#define CL_VERSION_1_2 120
#define __ENDIAN_LITTLE__ 1
#define cl_khr_fp64 1
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
";

pub(super) fn translate_to_cuda(program: &KernelProgram) -> Result<KernelProgram> {
    let mut preprocessor = Preprocessor::default();
    let (mut directives, mut options) =
        (PREDEFINED_MACROS.to_owned(), vec!["--std=c++17".to_owned()]);
    let mut arguments = program.options.iter().flat_map(|option| option.split_whitespace());
    while let Some(argument) = arguments.next() {
        let mut prefixes = ["-D", "--define-macro=", "-I", "--include-path="].into_iter();
        let Some((prefix, value)) =
            prefixes.find_map(|prefix| Some((prefix, argument.strip_prefix(prefix)?)))
        else {
            options.push(argument.to_owned());
            continue;
        };
        let value = if value.is_empty() { arguments.next() } else { Some(value) };
        let value = value.with_context(|| format!("the option {prefix} needs a value"))?;
        if matches!(prefix, "-D" | "--define-macro=") {
            let (name, body) = value.split_once('=').unwrap_or((value, "1"));
            directives += &format!("#define {name} {body}\n");
        } else {
            preprocessor.include_directories.push(value.into());
        }
    }
    preprocessor.process_source(&directives, "<options>")?;
    preprocessor.process_source(&program.source, "<source>")?;
    let mut tokens = preprocessor.into_tokens();
    // NVRTC controls contraction only for a whole program.
    let disables_contraction =
        tokens.iter().any(|token| token.is("_Pragma(\"OPENCL FP_CONTRACT OFF\")"));
    if disables_contraction && !options.iter().any(|option| option == "--fmad=false") {
        options.push("--fmad=false".to_owned());
    }
    tokens.retain(|token| !token.text.starts_with("_Pragma(\"OPENCL "));
    let source = token::print_source(&rewrite::rewrite_tokens(tokens)?);
    Ok(KernelProgram {
        language: Api::Cuda,
        // In this namespace, the prelude's functions hide CUDA's functions of the same names.
        source: format!("{PRELUDE}\nnamespace opencl::program {{{source}\n}}\n"),
        kernel_name: format!("opencl::program::{}", program.kernel_name),
        options,
    })
}
