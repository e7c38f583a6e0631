//! Reads routines, globals and their types from flang's debug information.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::bound_expr::{AddressBase, BoundExpr};
use super::declaration::{
    Component, Declaration, DerivedType, Dimension, ElementType, Indirection,
};
use super::fortran_program::FortranProgram;
use super::routine::{Parameter, Routine, SideEffects};
use super::storage::{Storage, StorageClass, Variable, demangle_component};
use super::value_tracer::ValueTracer;
use crate::ir::{Function, Global, MetadataNode, Module, parse_constant_address};

#[derive(Default)]
struct DebugInfoReader {
    program: FortranProgram,
    /// By name, size in bits and component names.
    derived_type_indices: HashMap<(String, Option<i64>, Vec<String>), usize>,
    /// By storage index, name, offset and declaration.
    variable_indices: HashMap<(usize, String, u64, Declaration), usize>,
}

#[derive(Clone, Copy)]
enum BoundKind {
    LowerBound,
    /// An extent or a string length.
    Extent,
}

/// Resolves a non-constant bound, which flang describes by a reference to an artificial variable.
type BoundResolver<'b> = &'b dyn Fn(&str, BoundKind) -> Option<BoundExpr>;

const CONSTANT_BOUNDS_ONLY: BoundResolver = &|_, _| None;

/// The routines' side effects are left empty.
pub fn read_debug_info(modules: &[Module]) -> Result<FortranProgram> {
    let mut reader = DebugInfoReader::default();
    for (unit_index, module) in modules.iter().enumerate() {
        for function in module.defined_functions() {
            reader.read_routine(unit_index, module, function)?;
        }
    }
    for module in modules {
        for global in module.globals.iter().filter(|global| is_user_variable(global)) {
            reader.read_global(module, global)?;
        }
    }
    for module in modules {
        for function in module.defined_functions() {
            reader.read_equivalences(module, function);
        }
    }
    reader.add_untyped_variables();

    let mut program = reader.program;
    for storage in &mut program.storages {
        storage.variables.sort_by_key(|&index| program.variables[index].offset);
    }
    Ok(program)
}

impl DebugInfoReader {
    fn read_routine<'a>(
        &mut self,
        unit_index: usize,
        module: &Module<'a>,
        function: &Function<'a>,
    ) -> Result<()> {
        let symbol = function.symbol;
        let is_compiler_generated =
            symbol == "main" || symbol.starts_with("__mlir") || symbol.contains('.');
        let Some(debug_node) = function.debug_node.filter(|_| !is_compiler_generated) else {
            return Ok(());
        };
        let subprogram = module.resolve_node(debug_node);
        // The result's type, followed by those of the parameters.
        let types = module.resolve_field(&module.resolve_field(&subprogram, "type"), "types").items;
        let returns_value = !matches!(function.return_type, "void" | "{ ptr, i64 }");
        let result_type = types.first().copied().filter(|_| returns_value);
        let has_result_variable = || {
            let mut records = function.filter_by_opcode("#dbg_declare");
            records.any(|record| {
                module.resolve_node(record.operands[1]).get_field("type") == result_type
            })
        };
        let routine = Routine {
            name: subprogram.get_string("name").to_lowercase(),
            module: demangle_component(symbol, 'M'),
            symbol: symbol.to_owned(),
            source_location: format!(
                "{}:{}",
                module.resolve_field(&subprogram, "file").get_string("filename"),
                subprogram.get_integer("line").unwrap_or(0)
            ),
            unit_index,
            parameters: self.read_parameters(module, function, types.get(1..).unwrap_or_default()),
            llvm_return_type: function.return_type.to_owned(),
            result: result_type
                .map(|node| self.read_declaration(module, node, CONSTANT_BOUNDS_ONLY)),
            // The index of an alternate return is the only result that has no variable.
            has_alternate_returns: function.return_type == "i64" && !has_result_variable(),
            effects: SideEffects::default(),
        };
        self.add_routine(routine)
    }

    fn add_routine(&mut self, routine: Routine) -> Result<()> {
        if let Some(index) = self.program.find_routine_by_symbol(&routine.symbol) {
            bail!(
                "both {} and {} define {}; pass only one of them to --fortran",
                self.program.routines[index].source_location,
                routine.source_location,
                if routine.is_main() { "a main program" } else { &routine.name }
            );
        }
        self.program.routine_indices.insert(routine.symbol.clone(), self.program.routines.len());
        self.program.routines.push(routine);
        Ok(())
    }

    fn read_parameters<'a>(
        &mut self,
        module: &Module<'a>,
        function: &Function<'a>,
        parameter_types: &[&'a str],
    ) -> Vec<Parameter> {
        let mut parameters: Vec<_> =
            function.parameters.iter().map(|text| Parameter::from_ir(text)).collect();
        self.read_dummy_arguments(module, function, &mut parameters);

        // Procedure arguments have no debug variable, nor does a result that is built in a
        // temporary and copied out. Their types come from the routine's signature.
        let has_first_dummy = function
            .filter_by_opcode("#dbg_declare")
            .any(|record| module.resolve_node(record.operands[1]).get_integer("arg") == Some(1));
        for (index, parameter) in parameters.iter_mut().enumerate() {
            if parameter.declaration.is_none() && parameter.is_reference() {
                let declaration = match parameter_types.get(index) {
                    Some(node) => self.read_declaration(module, node, CONSTANT_BOUNDS_ONLY),
                    None => Declaration::scalar(ElementType::Procedure),
                };
                let is_hidden_result = index == 0
                    && declaration.element_type != ElementType::Procedure
                    && (has_first_dummy || parameter_types.len() == 1);
                if is_hidden_result {
                    parameter.name = "result".to_owned();
                }
                parameter.declaration = Some(declaration);
            }
            if parameter.name.is_empty() {
                parameter.name = format!("argument{}", index + 1);
            }
        }
        parameters
    }

    /// Sets the name and declaration of each parameter that has a `#dbg_declare` record.
    fn read_dummy_arguments<'a>(
        &mut self,
        module: &Module<'a>,
        function: &Function<'a>,
        parameters: &mut [Parameter],
    ) {
        let tracer = ValueTracer::new(module, function);
        let artificial_values: HashMap<_, _> = function
            .filter_by_opcode("#dbg_value")
            .map(|record| (record.operands[1], record.operand_value(0)))
            .collect();
        let resolve_bound = |variable: &str, kind: BoundKind| {
            let value = artificial_values.get(variable)?;
            match kind {
                BoundKind::LowerBound => tracer.trace_bound(value),
                BoundKind::Extent => tracer.trace_extent(value),
            }
        };
        for record in function.filter_by_opcode("#dbg_declare") {
            let address = record.operand_value(0);
            let variable = module.resolve_node(record.operands[1]);
            let (index, is_assumed_shape) =
                if let Some((AddressBase::Parameter(index), 0)) = tracer.resolve_address(address) {
                    (index, false)
                } else if variable.get_field("arg").is_none() {
                    continue;
                } else if let Some(index) = tracer.find_descriptor_parameter(address) {
                    (index, true)
                } else if let Some(value) = tracer.find_first_stored_value(address)
                    && let Some(index) = tracer.find_source_parameter(value)
                {
                    (index, false)
                } else {
                    continue;
                };
            let mut declaration =
                self.read_declaration(module, variable.get_reference("type"), &resolve_bound);
            if is_assumed_shape {
                declaration.indirection = Indirection::AssumedShape;
            }
            parameters[index].name = variable.get_string("name");
            parameters[index].declaration = Some(declaration);
        }
    }

    fn read_global<'a>(&mut self, module: &Module<'a>, global: &Global<'a>) -> Result<()> {
        let FortranProgram { storages, storage_indices, .. } = &mut self.program;
        let storage_index = *storage_indices.entry(global.symbol.to_owned()).or_insert_with(|| {
            storages.push(Storage::from_symbol(global.symbol));
            storages.len() - 1
        });
        let size = module.parse_type(global.value_type)?.size();
        storages[storage_index].size = storages[storage_index].size.max(size);

        for expression in global.debug_nodes.iter().map(|node| module.resolve_node(node)) {
            let variable = module.resolve_field(&expression, "var");
            // A non-zero offset is written `!DIExpression(DW_OP_plus_uconst, N)`.
            let operations = module.resolve_field(&expression, "expr").items;
            let offset = operations.get(1).and_then(|operand| operand.parse().ok()).unwrap_or(0);
            let scope = module.resolve_field(&variable, "scope");
            let storage_class = &mut self.program.storages[storage_index].storage_class;
            match scope.kind {
                "DICommonBlock" => *storage_class = StorageClass::Common(scope.get_string("name")),
                "DIModule" => *storage_class = StorageClass::Module(scope.get_string("name")),
                _ => {}
            }
            let routine_symbol = module.resolve_field(&scope, "scope").get_string("linkageName");
            self.read_variable(module, &variable, storage_index, offset, &routine_symbol);
        }
        Ok(())
    }

    /// Outside COMMON, flang describes an EQUIVALENCE group as a global byte array, and declares
    /// its members in each routine. Those declarations replace the byte array.
    fn read_equivalences<'a>(&mut self, module: &Module<'a>, function: &Function<'a>) {
        for record in function.filter_by_opcode("#dbg_declare") {
            let Some((symbol, offset)) = parse_constant_address(record.operand_value(0)) else {
                continue;
            };
            let Some(&storage_index) = self.program.storage_indices.get(symbol) else { continue };
            let FortranProgram { storages, variables, .. } = &mut self.program;
            storages[storage_index]
                .variables
                .retain(|&index| !variables[index].declared_in.is_empty());
            let variable = module.resolve_node(record.operands[1]);
            // flang gives an initialised group as a whole a name that starts with a dot.
            if !variable.get_string("name").starts_with('.') {
                self.read_variable(
                    module,
                    &variable,
                    storage_index,
                    offset as u64,
                    function.symbol,
                );
            }
        }
    }

    fn read_variable<'a>(
        &mut self,
        module: &Module<'a>,
        variable: &MetadataNode<'a>,
        storage_index: usize,
        offset: u64,
        routine_symbol: &str,
    ) {
        let declaration =
            self.read_declaration(module, variable.get_reference("type"), CONSTANT_BOUNDS_ONLY);
        let routine_index = self.program.find_routine_by_symbol(routine_symbol);
        self.add_variable(
            storage_index,
            variable.get_string("name"),
            offset,
            declaration,
            routine_index,
        );
    }

    /// Covers each storage that has no debug information with one byte array.
    fn add_untyped_variables(&mut self) {
        for storage_index in 0..self.program.storages.len() {
            let Storage { symbol, size, variables, .. } = &self.program.storages[storage_index];
            if variables.is_empty() {
                let declaration = Declaration::untyped_bytes(*size);
                self.add_variable(storage_index, symbol.clone(), 0, declaration, None);
            }
        }
    }

    /// Identical declarations in several routines share one [`Variable`].
    fn add_variable(
        &mut self,
        storage_index: usize,
        name: String,
        offset: u64,
        declaration: Declaration,
        routine_index: Option<usize>,
    ) {
        let FortranProgram { storages, variables, derived_types, .. } = &mut self.program;
        let storage = &mut storages[storage_index];
        let key = (storage_index, name.clone(), offset, declaration.clone());
        let index = *self.variable_indices.entry(key).or_insert_with(|| {
            let size = declaration
                .compute_constant_size(derived_types)
                .filter(|_| declaration.is_direct())
                .unwrap_or(storage.size.saturating_sub(offset));
            let declared_in = Vec::new();
            variables.push(Variable {
                name,
                storage: storage_index,
                offset,
                size,
                declaration,
                declared_in,
            });
            variables.len() - 1
        });
        if variables[index].declared_in.is_empty() {
            storage.variables.push(index);
            if routine_index.is_none() {
                storage.variables.dedup();
            }
        }
        variables[index].declared_in.extend(routine_index);
    }

    fn read_declaration<'a>(
        &mut self,
        module: &Module<'a>,
        type_reference: &'a str,
        resolve_bound: BoundResolver,
    ) -> Declaration {
        let node = module.resolve_node(type_reference);
        let base_type = node.get_reference("baseType");
        match (node.kind, node.get_field("tag").unwrap_or_default()) {
            ("DIBasicType", _) => Declaration::scalar(read_intrinsic_type(&node)),
            ("DIStringType", _) => read_string_declaration(&node, resolve_bound),
            ("DISubroutineType", _) => Declaration::scalar(ElementType::Procedure),
            (_, "DW_TAG_pointer_type") => {
                match self.read_declaration(module, base_type, resolve_bound) {
                    procedure if procedure.element_type == ElementType::Procedure => procedure,
                    target => Declaration { indirection: Indirection::ScalarDescriptor, ..target },
                }
            }
            (_, "DW_TAG_array_type") => {
                let element = self.read_declaration(module, base_type, resolve_bound);
                read_array_declaration(module, &node, element, resolve_bound)
            }
            (_, "DW_TAG_structure_type") => {
                Declaration::scalar(match node.get_string("name").as_str() {
                    "__builtin_c_ptr" => ElementType::CPointer,
                    "__builtin_c_funptr" => ElementType::Procedure,
                    // The tuple through which an internal procedure reaches its host's variables.
                    "" => ElementType::Untyped,
                    _ => ElementType::Derived(self.read_derived_type(module, &node)),
                })
            }
            _ => Declaration::scalar(ElementType::Untyped),
        }
    }

    /// Returns the derived type's index.
    fn read_derived_type<'a>(&mut self, module: &Module<'a>, node: &MetadataNode<'a>) -> usize {
        let members = module.resolve_field(node, "elements").items;
        let members: Vec<_> =
            members.into_iter().map(|member| module.resolve_node(member)).collect();
        let name = node.get_string("name");
        let member_names = members.iter().map(|member| member.get_string("name")).collect();
        let key = (name.clone(), node.get_integer("size"), member_names);
        if let Some(&index) = self.derived_type_indices.get(&key) {
            return index;
        }

        let read_bytes = |node: &MetadataNode, field| read_bits_as_bytes(node, field).unwrap_or(0);
        let alignment = members.iter().map(|member| read_bytes(member, "align")).fold(1, u64::max);
        // flang omits the tail padding from the size.
        let size = read_bytes(node, "size").next_multiple_of(alignment);
        // The type is registered before its components are read, since they may point to it.
        let index = self.program.derived_types.len();
        self.program.derived_types.push(DerivedType { name, size, components: Vec::new() });
        self.derived_type_indices.insert(key, index);
        for member in &members {
            let base_type = member.get_reference("baseType");
            let component = Component {
                name: member.get_string("name"),
                offset: read_bytes(member, "offset"),
                size: read_bytes(member, "size"),
                declaration: self.read_declaration(module, base_type, CONSTANT_BOUNDS_ONLY),
            };
            self.program.derived_types[index].components.push(component);
        }
        index
    }
}

fn read_bits_as_bytes(node: &MetadataNode, field: &str) -> Option<u64> {
    node.get_integer(field).map(|bits| bits as u64 / 8)
}

fn read_intrinsic_type(node: &MetadataNode) -> ElementType {
    let size = read_bits_as_bytes(node, "size").unwrap_or(0);
    match node.get_field("encoding") {
        Some("DW_ATE_float") => ElementType::Real(size),
        Some("DW_ATE_complex_float") => ElementType::Complex(size / 2),
        Some("DW_ATE_boolean") => ElementType::Logical(size),
        _ => ElementType::Integer(size.max(1)),
    }
}

fn read_string_declaration(node: &MetadataNode, resolve_bound: BoundResolver) -> Declaration {
    let size = read_bits_as_bytes(node, "size");
    // KIND 2 and KIND 4 share one encoding, so only the size can tell them apart.
    let kind = match node.get_field("encoding") {
        Some("DW_ATE_UCS") if size.is_some_and(|size| size % 4 != 0) => 2,
        Some("DW_ATE_UCS") => 4,
        _ => 1,
    };
    let length = match size {
        Some(size) => Some(BoundExpr::Constant((size / kind) as i64)),
        None => node
            .get_field("stringLength")
            .and_then(|length| resolve_bound(length, BoundKind::Extent)),
    };
    let is_deferred = node.get_field("stringLocationExpression").is_some();
    let indirection = if is_deferred { Indirection::ScalarDescriptor } else { Indirection::Direct };
    Declaration { length, indirection, ..Declaration::scalar(ElementType::Character(kind)) }
}

fn read_array_declaration<'a>(
    module: &Module<'a>,
    node: &MetadataNode<'a>,
    element: Declaration,
    resolve_bound: BoundResolver,
) -> Declaration {
    let has_field = |name| node.get_field(name).is_some();
    let indirection = if has_field("allocated") {
        Indirection::Allocatable
    } else if has_field("associated") {
        Indirection::Pointer
    } else if has_field("dataLocation") {
        Indirection::AssumedShape
    } else {
        Indirection::Direct
    };
    let read_bound = |text: &str, kind| {
        text.parse().ok().map(BoundExpr::Constant).or_else(|| resolve_bound(text, kind))
    };
    let read_dimension = |reference| {
        let subrange = module.resolve_node(reference);
        Dimension {
            lower: read_bound(
                subrange.get_field("lowerBound").unwrap_or("1"),
                BoundKind::LowerBound,
            ),
            extent: subrange
                .get_field("count")
                .and_then(|count| read_bound(count, BoundKind::Extent)),
        }
    };
    let subranges = module.resolve_field(node, "elements").items;
    Declaration {
        shape: subranges.into_iter().map(read_dimension).collect(),
        indirection,
        ..element
    }
}

/// flang's internal tables have the tag `Q` or `X` in their symbols. User names are lower-case.
fn is_user_variable(global: &Global) -> bool {
    let is_compiler_generated =
        global.symbol.strip_prefix("_Q").is_some_and(|suffix| suffix.contains(['Q', 'X']));
    !global.is_constant && global.initializer.is_some() && !is_compiler_generated
}
