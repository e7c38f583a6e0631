//! Rewrites f2c's output to follow flang's symbol names, calling conventions and arithmetic.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use regex::{Captures, Regex};

use crate::generated::GeneratedFile;
use crate::ir::{slice_from, split_top_level};
use crate::program::{ElementType, FortranProgram, Routine};

const PRELUDE: &str = include_str!("../../library/abc_f2c.h");
const MAIN_FUNCTION: &str = "
int xargc;
char **xargv;

int main(int argc, char **argv)
{
    extern void f_init(void), f_exit(void);
    xargc = argc, xargv = argv;
    f_init(), MAIN__(), f_exit();
    return 0;
}
";

/// The header that translated sources include in place of `f2c.h`.
pub fn create_prelude_file() -> GeneratedFile {
    GeneratedFile::new("abc_f2c.h", PRELUDE)
}

/// `flang_symbols` holds the symbols of all globals and functions that the program defines or calls.
pub fn adapt_to_flang_abi(
    f2c_output: &str,
    program: &FortranProgram,
    flang_symbols: &BTreeSet<String>,
    unit_index: usize,
    source_path: &Path,
) -> Result<String> {
    let body = f2c_output.split_once("#include \"f2c.h\"\n").map_or(f2c_output, |(_, body)| body);
    let builtins_pattern = Regex::new(r"(?s)(/\* Builtin functions \*/\n)(.*?;\n)\n")?;
    let body = builtins_pattern.replace_all(body, |captures: &Captures| {
        format!("{}{}\n", &captures[1], remove_macro_declarations(&captures[2]))
    });
    let (body, complex_functions) = rename_symbols(&body, program, flang_symbols)?;
    let body = make_main_arrays_static(&body)?;

    let file_name = source_path.file_name().unwrap_or_default().to_string_lossy();
    let mut c_source = format!(
        "// {}, translated by f2c and `abc port c`.\n#include \"abc_f2c.h\"\n{body}",
        file_name.escape_default()
    );
    for index in complex_functions {
        c_source += &emit_complex_adapter(&program.routines[index], unit_index);
    }
    if program.routines.iter().any(|routine| routine.is_main() && routine.unit_index == unit_index)
    {
        c_source += MAIN_FUNCTION;
    }
    Ok(c_source)
}

/// Converts f2c's symbols to flang's, and appends `f2c` to those of COMPLEX functions, which need an
/// adapter. Returns the new source and the indices of those functions.
fn rename_symbols(
    c_source: &str,
    program: &FortranProgram,
    flang_symbols: &BTreeSet<String>,
) -> Result<(String, BTreeSet<usize>)> {
    // Literals and comments match as single tokens, so that names inside them are not replaced.
    let token_pattern =
        Regex::new(r#""(?:[^"\\]|\\(?s).)*"|'(?:[^'\\\n]|\\.)'|/\*(?s).*?\*/|\b\w+_\b"#)?;
    let mut complex_functions = BTreeSet::new();
    let renamed = token_pattern.replace_all(c_source, |captures: &Captures| {
        let symbol = match &captures[0] {
            "_BLNK__" => "__BLNK__",
            // f2c appends a second underscore to a name that contains one.
            token => token
                .strip_suffix('_')
                .filter(|symbol| {
                    symbol.trim_end_matches('_').contains('_') && flang_symbols.contains(*symbol)
                })
                .unwrap_or(token),
        };
        match program.find_routine_by_symbol(symbol) {
            Some(index) if get_complex_result_type(&program.routines[index]).is_some() => {
                complex_functions.insert(index);
                format!("{symbol}f2c")
            }
            _ => symbol.to_owned(),
        }
    });
    Ok((renamed.into_owned(), complex_functions))
}

/// Removes the declarations of the functions that the prelude defines as macros.
fn remove_macro_declarations(declarations: &str) -> String {
    let is_macro = |declarator: &str| {
        let name = declarator.split('(').next().unwrap_or_default().trim();
        PRELUDE.contains(&format!("#define {name}("))
    };
    let statements = split_top_level(declarations, b';').into_iter().filter_map(|statement| {
        let (return_type, first_name) =
            statement[..statement.find('(')?].rsplit_once(char::is_whitespace)?;
        let mut declarators = split_top_level(slice_from(statement, first_name), b',');
        declarators.retain(|declarator| !is_macro(declarator));
        (!declarators.is_empty())
            .then(|| format!("    {return_type} {};\n", declarators.join(", ")))
    });
    statements.collect()
}

/// flang allocates the main program's arrays statically, so they may be too large for the stack.
fn make_main_arrays_static(c_source: &str) -> Result<String> {
    let main_pattern = Regex::new(r"(?s)/\* Main program \*/ int MAIN__.*?\} /\* MAIN__ \*/")?;
    let array_pattern = Regex::new(
        r"(?m)^    ((?:integer|longint|shortint|real|doublereal|complex|doublecomplex|logical|char) [^;(=]*\[)",
    )?;
    let rewritten = main_pattern.replace(c_source, |main: &Captures| {
        array_pattern.replace_all(&main[0], "    static $1").into_owned()
    });
    Ok(rewritten.into_owned())
}

fn get_complex_result_type(routine: &Routine) -> Option<&'static str> {
    match routine.result.as_ref()?.element_type {
        ElementType::Complex(4) => Some("float _Complex"),
        ElementType::Complex(8) => Some("double _Complex"),
        _ => None,
    }
}

/// flang returns a COMPLEX result by value, and f2c through a hidden first argument.
///
/// The unit that defines the function gets an entry point with flang's convention. A unit that only
/// calls it gets a weak one with f2c's convention, which is used if the function stays in Fortran.
fn emit_complex_adapter(routine: &Routine, unit_index: usize) -> String {
    let symbol = &routine.symbol;
    let result_type = get_complex_result_type(routine).unwrap_or_default();
    let arguments: Vec<_> =
        (0..routine.parameters.len()).map(|index| format!("p{index}")).collect();
    let parameters: Vec<_> = (routine.parameters.iter().zip(&arguments))
        .map(|(parameter, name)| {
            format!("{}{name}", if parameter.is_reference() { "void *" } else { "long " })
        })
        .collect();
    let prepend = |first: String, items: &[String]| [&[first], items].concat().join(", ");
    let flang_signature = format!("{result_type} {symbol}({})", parameters.join(", "));
    if routine.unit_index == unit_index {
        let f2c_arguments = prepend("(void *)&result".to_owned(), &arguments);
        format!(
            "\n{flang_signature}\n{{\n    {result_type} result;\n    {symbol}f2c({f2c_arguments});\n    \
             return result;\n}}\n"
        )
    } else {
        let f2c_parameters = prepend(format!("{result_type} *result"), &parameters);
        let f2c_signature = format!("void {symbol}fallback({f2c_parameters})");
        format!(
            "\n{flang_signature};\n{f2c_signature} __asm__(\"{symbol}f2c\");\n\
             __attribute__((weak)) {f2c_signature}\n{{\n    *result = {symbol}({});\n}}\n",
            arguments.join(", ")
        )
    }
}
