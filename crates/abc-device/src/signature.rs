//! Checks a kernel's arguments against its parameters, since drivers do not check argument types.

use std::fmt::{self, Write};

use abc_array::Element;
use anyhow::{Result, ensure};
use strum::VariantArray;

use crate::program::KernelProgram;

const CUDA_PARAMETER_CLASSIFIER: &str = include_str!("signature.h");

#[derive(Clone, Copy)]
pub enum ArgumentType {
    Scalar(Element),
    /// `None` matches any pointer.
    Array(Option<Element>),
    Local,
}

#[derive(Clone, Copy, PartialEq)]
enum TypeClass {
    Integer,
    Float,
    /// A struct, a vector, or a type whose definition the driver does not report.
    Other,
}

/// For a pointer, `class` and `size` describe its target.
pub(super) struct ParameterType {
    is_pointer: bool,
    class: TypeClass,
    size: Option<usize>,
}

fn classify_element(element: Element) -> TypeClass {
    if element.is_float() { TypeClass::Float } else { TypeClass::Integer }
}

impl ParameterType {
    /// `type_name` comes from `clGetKernelArgInfo`.
    pub fn from_opencl(type_name: &str, is_pointer: bool) -> ParameterType {
        let name = type_name.trim_end_matches(['*', ' ']).replace("unsigned ", "u");
        let element =
            Element::VARIANTS.iter().copied().find(|element| element.opencl_name() == name);
        let class = element.map_or(TypeClass::Other, classify_element);
        ParameterType { is_pointer, class, size: element.map(Element::size) }
    }

    /// Decodes a parameter code from `signature.h`. Size 16 stands for any size other than 1, 2, 4 or 8.
    fn from_code(code: usize) -> ParameterType {
        let class = [TypeClass::Integer, TypeClass::Float, TypeClass::Other][code / 5 % 3];
        ParameterType { is_pointer: code >= 15, class, size: Some(1 << (code % 5)) }
    }

    fn accepts(&self, argument: ArgumentType) -> bool {
        let is_opaque = self.class == TypeClass::Other;
        match argument {
            ArgumentType::Scalar(element) => {
                !self.is_pointer
                    && (is_opaque || self.class == classify_element(element))
                    && self.size.is_none_or(|size| size == element.size())
            }
            // Kernels read any data as bytes or vectors, and integers as packed words.
            ArgumentType::Array(Some(element)) => {
                let is_untyped = is_opaque || element.size() == 1 || self.size == Some(1);
                let has_same_class = self.class == classify_element(element);
                let has_same_format = !element.is_float() || self.size == Some(element.size());
                self.is_pointer && (is_untyped || (has_same_class && has_same_format))
            }
            ArgumentType::Array(None) | ArgumentType::Local => self.is_pointer,
        }
    }

    pub fn check_argument(&self, index: usize, argument: ArgumentType) -> Result<()> {
        ensure!(self.accepts(argument), "{}", describe_type_mismatch(index, argument));
        Ok(())
    }
}

fn describe_type_mismatch(index: usize, argument: ArgumentType) -> String {
    format!(
        "argument {} is {argument}, which does not match the type of the kernel's parameter",
        index + 1
    )
}

pub(super) fn describe_count_mismatch(argument_count: usize) -> String {
    format!(
        "{argument_count} arguments are given, but the kernel has a different number of parameters"
    )
}

/// Adds static assertions to a CUDA C++ program, so that it compiles only if the arguments match.
pub(super) fn add_cuda_assertions(
    program: &mut KernelProgram,
    arguments: &[ArgumentType],
) -> Result<()> {
    let text = &mut program.source;
    // Before the source, whose macros could otherwise change the classifier.
    text.insert_str(0, &format!("{CUDA_PARAMETER_CLASSIFIER}#line 1\n"));
    writeln!(text, "\n\n#line 1 \"<arguments>\"")?;
    writeln!(
        text,
        "typedef decltype(abc_get_signature(&{})) abc_kernel_signature;",
        program.kernel_name
    )?;
    let (count, message) = (arguments.len(), describe_count_mismatch(arguments.len()));
    writeln!(text, "static_assert(abc_kernel_signature::abc_count == {count}, \"{message}\");")?;
    for (index, &argument) in arguments.iter().enumerate() {
        ensure!(
            !matches!(argument, ArgumentType::Local),
            "argument {} is `local`, which CUDA does not have; declare a __local array in the kernel",
            index + 1
        );
        let accepted = (0..30).filter(|&code| ParameterType::from_code(code).accepts(argument));
        let mask: u32 = accepted.map(|code| 1 << code).sum();
        let condition = format!("abc_kernel_signature::abc_accepts({index}, {mask})");
        writeln!(
            text,
            "static_assert({condition}, \"{}\");",
            describe_type_mismatch(index, argument)
        )?;
    }
    Ok(())
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            ArgumentType::Scalar(element) => write!(f, "a scalar {element}"),
            ArgumentType::Array(Some(element)) => write!(f, "an array of {element}"),
            ArgumentType::Array(None) => write!(f, "an array"),
            ArgumentType::Local => write!(f, "local memory"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ArgumentType::{Array, Local, Scalar};
    use super::Element::{Float32, Int32, Uint8};
    use super::ParameterType;

    #[test]
    fn parameters_accept_only_compatible_arguments() {
        for (type_name, argument, is_accepted) in [
            ("unsigned int", Scalar(Int32), true),
            ("long", Scalar(Int32), false),
            ("float", Scalar(Int32), false),
            ("int*", Scalar(Int32), false),
            ("float*", Array(Some(Float32)), true),
            ("float4*", Array(Some(Float32)), true),
            ("float*", Array(Some(Uint8)), true),
            ("double*", Array(Some(Float32)), false),
            ("int*", Array(Some(Float32)), false),
            ("long", Local, false),
        ] {
            let parameter = ParameterType::from_opencl(type_name, type_name.ends_with('*'));
            assert_eq!(parameter.accepts(argument), is_accepted, "{argument} for {type_name}");
        }
    }
}
