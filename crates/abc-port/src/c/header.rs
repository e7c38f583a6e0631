//! Generates `fortran.h`: C declarations of a program's derived types, globals and routines, and
//! accessor macros that take Fortran subscripts.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use anyhow::Result;

use super::names::{format_c_bound, to_c_identifier};
use crate::generated::{LIBRARY_MODULE, render_template};
use crate::memory::Descriptor;
use crate::program::{
    BoundExpr, Declaration, ElementType, FortranProgram, Indirection, Parameter, Routine, Storage,
    StorageClass, Variable,
};

struct HeaderWriter<'a> {
    program: &'a FortranProgram,
    /// The text of each derived type, storage and routine.
    sections: Vec<String>,
    /// The descriptor structs in use: their rank, and whether they have an addendum.
    descriptor_types: BTreeSet<(usize, bool)>,
    macro_names: HashSet<String>,
    emitted_types: HashSet<usize>,
}

/// A member of a C struct.
struct StructField<'a> {
    name: &'a str,
    declaration: &'a Declaration,
    offset: u64,
    size: u64,
}

/// Where an accessor macro is used.
#[derive(Clone, Copy)]
enum AccessorScope<'a> {
    Global,
    /// The macro's first parameter, `object`, is the struct.
    Component,
    /// Inside a port of this routine, whose parameters the bounds can refer to.
    Argument(&'a Routine),
}

pub fn generate_header(program: &FortranProgram) -> Result<String> {
    let mut writer = HeaderWriter {
        program,
        sections: Vec::new(),
        descriptor_types: BTreeSet::new(),
        macro_names: HashSet::new(),
        emitted_types: HashSet::new(),
    };
    for type_index in 0..program.derived_types.len() {
        writer.emit_derived_type(type_index)?;
    }
    for storage in &program.storages {
        writer.emit_storage(storage)?;
    }
    for (index, routine) in program.routines.iter().enumerate() {
        let is_library = routine.module.as_deref() == Some(LIBRARY_MODULE);
        if !routine.is_main() && !routine.uses_host_association() && !is_library {
            writer.emit_routine(index, routine)?;
        }
    }
    let HeaderWriter { sections, descriptor_types, .. } = writer;
    let context = minijinja::context! { sections, descriptor_types };
    render_template(include_str!("fortran.h.jinja"), context)
}

impl HeaderWriter<'_> {
    fn format_element_type(&self, element_type: ElementType) -> String {
        use ElementType::*;
        let get_real_type = |kind| match kind {
            2 => "_Float16",
            4 => "float",
            8 => "double",
            10 => "long double",
            _ => "__float128",
        };
        match element_type {
            Integer(16) => "__int128".to_owned(),
            Character(1) | Untyped => "char".to_owned(),
            Integer(kind) | Logical(kind) | Character(kind) => format!("int{}_t", 8 * kind),
            Real(kind) => get_real_type(kind).to_owned(),
            Complex(kind) => format!("{} _Complex", get_real_type(kind)),
            Derived(index) => {
                // Types of the same name in different scopes are distinguished by underscores.
                let derived_types = &self.program.derived_types;
                let name = &derived_types[index].name;
                let duplicates = derived_types[..index].iter().filter(|other| other.name == *name);
                format!("struct {}{}", to_c_identifier(name), "_".repeat(duplicates.count()))
            }
            Procedure | CPointer => "void *".to_owned(),
        }
    }

    /// Returns the C type at the variable's address: a descriptor, or else the element type.
    fn format_storage_type(&mut self, declaration: &Declaration) -> String {
        if declaration.is_direct() {
            return self.format_element_type(declaration.element_type);
        }
        let (rank, has_addendum) = (declaration.shape.len(), declaration.has_addendum());
        self.descriptor_types.insert((rank, has_addendum));
        format!("abc_descriptor{rank}{}", if has_addendum { "_typed" } else { "" })
    }

    /// An array is declared as one-dimensional, with its Fortran declaration in a comment.
    fn format_variable(&mut self, c_name: &str, name: &str, declaration: &Declaration) -> String {
        let c_type = self.format_storage_type(declaration);
        let comment = self.program.format_declaration(None, name, declaration);
        if declaration.is_direct() && (declaration.is_array() || declaration.is_character()) {
            let element_size = declaration.element_type.size(&self.program.derived_types);
            let length = self.compute_size(declaration) / element_size.max(1);
            format!("{c_type} {c_name}[{length}]; // {comment}\n")
        } else {
            format!("{c_type} {c_name}; // {comment}\n")
        }
    }

    fn compute_size(&self, declaration: &Declaration) -> u64 {
        if declaration.is_direct() {
            declaration.compute_constant_size(&self.program.derived_types).unwrap_or(0)
        } else {
            Descriptor::compute_size(declaration.shape.len(), declaration.has_addendum())
        }
    }

    /// Defines a struct, with static assertions of its offsets. A field that overlaps an earlier one
    /// is omitted.
    fn format_struct(&mut self, struct_type: &str, fields: &[StructField]) -> Result<String> {
        let (mut members, mut assertions, mut end) = (String::new(), String::new(), 0);
        for &StructField { name, declaration, offset, size } in fields {
            if offset < end {
                continue;
            }
            // The C compiler inserts padding that is smaller than the alignment.
            let alignment = declaration.element_type.size(&self.program.derived_types).clamp(1, 8);
            if offset - end >= alignment && declaration.is_direct() {
                writeln!(members, "  char unnamed{end}[{}];", offset - end)?;
            }
            let c_name = to_c_identifier(name);
            write!(members, "  {}", self.format_variable(&c_name, name, declaration))?;
            writeln!(
                assertions,
                "static_assert(offsetof({struct_type}, {c_name}) == {offset}, \"flang's layout\");"
            )?;
            end = offset + size;
        }
        Ok(format!("{struct_type} {{\n{members}}};\n{assertions}"))
    }

    /// Emits a derived type after the types that it contains by value.
    fn emit_derived_type(&mut self, type_index: usize) -> Result<()> {
        let derived_type = &self.program.derived_types[type_index];
        // abc_port.h defines abc_stream.
        if !self.emitted_types.insert(type_index) || derived_type.name == "abc_stream" {
            return Ok(());
        }
        let mut fields = Vec::new();
        for component in &derived_type.components {
            let declaration = &component.declaration;
            if let ElementType::Derived(nested_index) = declaration.element_type
                && declaration.is_direct()
            {
                self.emit_derived_type(nested_index)?;
            }
            let size = self.compute_size(declaration);
            fields.push(StructField {
                name: &component.name,
                declaration,
                offset: component.offset,
                size,
            });
        }

        let struct_type = self.format_element_type(ElementType::Derived(type_index));
        let mut section = self.format_struct(&struct_type, &fields)?;
        if !fields.is_empty() {
            let size = derived_type.size;
            writeln!(
                section,
                "static_assert(sizeof({struct_type}) == {size}, \"flang's layout\");"
            )?;
        }
        for field in fields.iter().filter(|field| field.declaration.is_array()) {
            section += &self.format_accessor_macro(
                [&derived_type.name, field.name],
                &format!("(object).{}", to_c_identifier(field.name)),
                field.declaration,
                AccessorScope::Component,
            );
        }
        self.sections.push(section);
        Ok(())
    }

    fn emit_storage(&mut self, storage: &Storage) -> Result<()> {
        let (StorageClass::Common(scope_name)
        | StorageClass::Module(scope_name)
        | StorageClass::Save(scope_name)) = &storage.storage_class
        else {
            return Ok(());
        };
        let scope_name = scope_name.trim_matches('_');
        let declarations = match storage.variables[..] {
            [index] if !storage.is_common() => {
                self.format_single_variable(storage, scope_name, &self.program.variables[index])
            }
            _ => self.format_block(storage, scope_name)?,
        };
        self.sections.push(format!("// {}\n{declarations}", storage.storage_class));
        Ok(())
    }

    /// Declares a module variable. For a SAVE variable, it suggests a static local in a comment.
    fn format_single_variable(
        &mut self,
        storage: &Storage,
        scope_name: &str,
        variable: &Variable,
    ) -> String {
        let Variable { name, declaration, .. } = variable;
        let (prefix, c_name) = if storage.is_saved_local() {
            ("// Declare inside the function: static", to_c_identifier(name))
        } else {
            ("extern", to_c_identifier(&storage.symbol))
        };
        let c_declaration = self.format_variable(&c_name, name, declaration);
        let accessor = self.format_accessor_macro(
            [scope_name, name],
            &c_name,
            declaration,
            AccessorScope::Global,
        );
        format!("{prefix} {c_declaration}{accessor}")
    }

    /// Declares a COMMON block or EQUIVALENCE group as a struct. A block with several layouts becomes
    /// a union, with one member per layout that is named after the first routine that uses it.
    fn format_block(&mut self, storage: &Storage, scope_name: &str) -> Result<String> {
        let program = self.program;
        let symbol = to_c_identifier(&storage.symbol);
        let layouts = program.list_layouts(storage);
        let (mut structs, mut members, mut macros) = (String::new(), String::new(), String::new());
        for layout in &layouts {
            let first_routine = layout.routines.first().filter(|_| layouts.len() > 1);
            let member = first_routine.map(|&index| to_c_identifier(&program.routines[index].name));
            let variables = layout.variables.iter().map(|&index| &program.variables[index]);
            let fields: Vec<_> = variables
                .map(|Variable { name, declaration, offset, size, .. }| StructField {
                    name,
                    declaration,
                    offset: *offset,
                    size: *size,
                })
                .collect();
            let struct_type = format!("struct {symbol}{}", member.as_deref().unwrap_or("layout"));
            structs += &self.format_struct(&struct_type, &fields)?;
            writeln!(members, "{struct_type} {};", member.as_ref().unwrap_or(&symbol))?;
            let (macro_prefix, struct_lvalue) = match &member {
                Some(member) => (format!("{scope_name}_{member}"), format!("{symbol}.{member}")),
                None => (scope_name.to_owned(), symbol.clone()),
            };
            macros += &self.format_field_accessors(&macro_prefix, &symbol, &struct_lvalue, &fields);
        }
        Ok(match layouts.len() {
            1 => format!("{structs}extern {members}{macros}"),
            _ => {
                format!("{structs}extern union {symbol}layouts {{\n{members}}} {symbol};\n{macros}")
            }
        })
    }

    /// A field that overlaps an earlier one is not in the struct, so it is accessed by its offset.
    fn format_field_accessors(
        &mut self,
        macro_prefix: &str,
        symbol: &str,
        struct_lvalue: &str,
        fields: &[StructField],
    ) -> String {
        let (mut macros, mut end) = (String::new(), 0);
        for &StructField { name, declaration, offset, size } in fields {
            let c_type = self.format_storage_type(declaration);
            let lvalue = if offset < end {
                let decays_to_pointer = declaration.is_array() || declaration.length.is_some();
                let dereference = if decays_to_pointer { "" } else { "*" };
                format!("({dereference}({c_type} *)((char *)&{symbol} + {offset}))")
            } else {
                end = offset + size;
                format!("{struct_lvalue}.{}", to_c_identifier(name))
            };
            macros += &self.format_accessor_macro(
                [macro_prefix, name],
                &lvalue,
                declaration,
                AccessorScope::Global,
            );
        }
        macros
    }

    fn emit_routine(&mut self, routine_index: usize, routine: &Routine) -> Result<()> {
        let mut section =
            format!("// {routine}, at {}\n", routine.source_location.escape_default());
        let (mut c_parameters, mut macros) = (Vec::new(), String::new());
        for (index, parameter) in routine.parameters.iter().enumerate() {
            let c_name = to_c_identifier(&routine.format_parameter_name(index));
            c_parameters.push(self.format_parameter(parameter, &c_name));
            let Some(declaration) = &parameter.declaration else { continue };
            let comment =
                self.program.format_declaration(Some(routine_index), &parameter.name, declaration);
            writeln!(section, "// {comment}")?;
            if declaration.is_array() || !declaration.is_direct() {
                macros += &self.format_accessor_macro(
                    [&routine.name, &parameter.name],
                    &if declaration.is_direct() { c_name } else { format!("(*{c_name})") },
                    declaration,
                    AccessorScope::Argument(routine),
                );
            }
        }
        let return_type = routine
            .result
            .as_ref()
            .map_or("void".to_owned(), |result| self.format_storage_type(result));
        let c_parameters =
            if c_parameters.is_empty() { "void".to_owned() } else { c_parameters.join(", ") };
        writeln!(section, "{return_type} {}({c_parameters});", to_c_identifier(&routine.symbol))?;
        self.sections.push(section + &macros);
        Ok(())
    }

    fn format_parameter(&mut self, parameter: &Parameter, c_name: &str) -> String {
        let is_pointer = parameter.is_reference() && !parameter.is_byval();
        match (parameter.llvm_type.as_str(), &parameter.declaration) {
            ("<2 x float>", _) => format!("float _Complex {c_name}"),
            (real_type @ ("float" | "double"), _) => format!("{real_type} {c_name}"),
            (_, None) => format!("size_t {c_name}"),
            (_, Some(declaration)) if !is_pointer => {
                format!("{} {c_name}", self.format_element_type(declaration.element_type))
            }
            (_, Some(declaration)) if declaration.element_type == ElementType::Procedure => {
                format!("void *{c_name}")
            }
            (_, Some(declaration)) => {
                format!("{} *{c_name}", self.format_storage_type(declaration))
            }
        }
    }

    /// Defines the macro `PREFIX_NAME(I1, I2, …)` for the variable `lvalue`, which is a scalar, an
    /// array or a descriptor.
    fn format_accessor_macro(
        &mut self,
        [prefix, name]: [&str; 2],
        lvalue: &str,
        declaration: &Declaration,
        scope: AccessorScope,
    ) -> String {
        let mut macro_name = to_c_identifier(&format!("{prefix}_{name}")).to_uppercase();
        while !self.macro_names.insert(macro_name.clone()) {
            macro_name.push('_');
        }
        let subscripts: Vec<_> =
            (1..=declaration.shape.len()).map(|axis| format!("I{axis}")).collect();
        let body = if declaration.is_direct() {
            format_direct_access(lvalue, declaration, &subscripts, scope)
        } else {
            self.format_descriptor_access(lvalue, declaration, &subscripts, scope)
        };
        let Some(body) = body else {
            return format!("// No accessor for {name}: abc cannot determine its bounds.\n");
        };
        let object = matches!(scope, AccessorScope::Component).then(|| "object".to_owned());
        let parameters: Vec<_> = object.into_iter().chain(subscripts).collect();
        if parameters.is_empty() {
            format!("#define {macro_name} {body}\n")
        } else {
            format!("#define {macro_name}({}) {body}\n", parameters.join(", "))
        }
    }

    /// Returns `None` if a lower bound is unknown.
    fn format_descriptor_access(
        &self,
        descriptor: &str,
        declaration: &Declaration,
        subscripts: &[String],
        scope: AccessorScope,
    ) -> Option<String> {
        let mut address = format!("(char *){descriptor}.base");
        for (axis, (dimension, subscript)) in declaration.shape.iter().zip(subscripts).enumerate() {
            address += &if declaration.indirection == Indirection::AssumedShape {
                let lower = format_bound(&dimension.lower, scope)?;
                format!(" + ABC_OFFSET_FROM({descriptor}, {axis}, {subscript}, {lower})")
            } else {
                format!(" + ABC_OFFSET({descriptor}, {axis}, {subscript})")
            };
        }
        let dereference = if declaration.is_character() { "" } else { "*" };
        let c_type = self.format_element_type(declaration.element_type);
        Some(format!("({dereference}({c_type} *)({address}))"))
    }
}

/// Indexes `lvalue` in column-major order. Returns `None` if a needed bound is unknown.
fn format_direct_access(
    lvalue: &str,
    declaration: &Declaration,
    subscripts: &[String],
    scope: AccessorScope,
) -> Option<String> {
    let mut outermost_first = declaration.shape.iter().zip(subscripts).rev();
    let Some((dimension, subscript)) = outermost_first.next() else {
        return Some(lvalue.to_owned());
    };
    let mut index = format!("({subscript}) - {}", format_bound(&dimension.lower, scope)?);
    for (dimension, subscript) in outermost_first {
        let lower = format_bound(&dimension.lower, scope)?;
        let extent = format_bound(&dimension.extent, scope)?;
        index = format!("({subscript}) - {lower} + (int64_t){extent} * ({index})");
    }
    Some(if declaration.is_character() {
        format!("({lvalue} + {} * ({index}))", format_bound(&declaration.length, scope)?)
    } else {
        format!("{lvalue}[{index}]")
    })
}

fn format_bound(bound: &Option<BoundExpr>, scope: AccessorScope) -> Option<String> {
    let routine = if let AccessorScope::Argument(routine) = scope { Some(routine) } else { None };
    let format_parameter = |index| {
        to_c_identifier(
            &routine.map(|routine| routine.format_parameter_name(index)).unwrap_or_default(),
        )
    };
    Some(format!("({})", format_c_bound(bound.as_ref()?, routine, &format_parameter)))
}
