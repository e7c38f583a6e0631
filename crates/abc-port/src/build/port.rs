//! Compiles a port, and answers queries about its symbols and signatures.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use abc_driver::Language;
use anyhow::{Context, Result, bail};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use regex::Regex;

use super::context::{BuildContext, create_compiler_command, create_llvm_tool_command};
use super::fortran::{FortranUnits, is_fortran};
use super::inputs::{get_extension, resolve_source_paths, split_flags};
use super::instrumentation::{CHECKPOINT_SYMBOL, Instrumentation, instrument_unit};
use crate::generated::CUDA_EMULATION_HEADER;
use crate::ir::{Module, get_operand_type, parse_symbol};
use crate::program::{FortranProgram, Routine, Storage};

const C_FLAGS: &str = "-O2 -ffp-contract=off -fno-strict-aliasing -fcommon -DABC_PORT_CHECK -w";
/// The size of the guard zone after a COMMON block, which detects out-of-bounds writes.
const COMMON_GUARD_BYTES: u64 = 256;

#[derive(Clone, Default)]
pub struct PortSources {
    pub files: Vec<PathBuf>,
    /// Flags for clang. Each string is split with shell quoting rules.
    pub flags: Vec<String>,
    pub link_flags: Vec<String>,
}

#[derive(Default)]
pub struct CompiledPort {
    pub(super) objects: Vec<PathBuf>,
    pub(super) libraries: Vec<OsString>,
    defined_symbol_sizes: BTreeMap<String, u64>,
    undefined_symbols: BTreeSet<String>,
    /// The initialisers that are not all zeros, by symbol.
    initial_values: BTreeMap<String, Vec<u8>>,
    signatures: BTreeMap<String, Signature>,
}

/// The LLVM types of a function's result and parameters.
struct Signature {
    return_type: String,
    parameter_types: Vec<String>,
}

impl CompiledPort {
    pub fn compile(
        build_context: &BuildContext,
        sources: &PortSources,
        fortran: &FortranUnits,
        program: &FortranProgram,
    ) -> Result<CompiledPort> {
        let _span = tracing::info_span!("compile_port").entered();
        let mut port = CompiledPort::default();
        let flags = split_flags(&sources.flags)?;
        let (mut c_paths, mut fortran_paths) = (Vec::new(), Vec::new());
        for path in resolve_source_paths(&sources.files)? {
            match (get_extension(&path).as_str(), Language::from_source(&path)) {
                _ if is_fortran(&path) => fortran_paths.push(path),
                ("h" | "hpp" | "cuh", _) => {}
                ("o", _) => port.objects.push(path),
                ("cu", _) | (_, Some(_)) => c_paths.push(path),
                _ => {
                    bail!("--port {} is not a C, C++, CUDA, Fortran or object file", path.display())
                }
            }
        }
        if c_paths.iter().any(|path| get_extension(path) != "c") {
            port.libraries.push("-lstdc++".into());
        }

        let static_symbols = (program.storages.iter())
            .flat_map(|storage| list_static_symbol_candidates(program, storage))
            .collect();
        let mut units = build_context.map_parallel(&c_paths, |path| {
            Ok(export_statics(&compile_c_to_ir(build_context, path, &flags)?, &static_symbols))
        })?;
        for unit in fortran.compile_port(build_context, &fortran_paths)? {
            units.push(instrument_unit(program, &unit, Instrumentation::Replace(&[])));
        }
        for unit in &units {
            port.read_signatures(unit);
        }
        port.objects.extend(
            build_context.map_parallel(&units, |unit| build_context.compile_object("ll", unit))?,
        );
        for object in port.objects.clone() {
            port.read_symbols(&object, program)?;
        }
        Ok(port)
    }

    fn read_signatures(&mut self, unit: &str) {
        for function in Module::parse(unit).defined_functions() {
            let parameters = function.parameters.iter();
            let signature = Signature {
                return_type: function.return_type.to_owned(),
                parameter_types: parameters.map(|text| get_operand_type(text).to_owned()).collect(),
            };
            self.signatures.insert(function.symbol.to_owned(), signature);
        }
    }

    fn read_symbols(&mut self, object_path: &Path, program: &FortranProgram) -> Result<()> {
        let contents = fs::read(object_path)?;
        let file = object::File::parse(&*contents)
            .with_context(|| format!("{} is not a valid object file", object_path.display()))?;
        for symbol in file.symbols().filter(|symbol| symbol.is_global()) {
            let name = symbol.name()?;
            if symbol.is_undefined() {
                self.undefined_symbols.insert(name.to_owned());
                continue;
            }
            let allows_duplicates =
                symbol.is_weak() || symbol.is_common() || program.find_storage(name).is_some();
            if self.defines(name) && !allows_duplicates {
                bail!("two of the --port files define the symbol {name}; remove one definition");
            }
            let size = self.defined_symbol_sizes.entry(name.to_owned()).or_default();
            *size = symbol.size().max(*size);

            let section =
                symbol.section_index().map(|index| file.section_by_index(index)).transpose()?;
            if let Some(section) = section.filter(|section| section.kind() == SectionKind::Data)
                && let Some(bytes) = section.data_range(symbol.address(), symbol.size())?
                && bytes.iter().any(|&byte| byte != 0)
            {
                self.initial_values.insert(name.to_owned(), bytes.to_vec());
            }
        }
        Ok(())
    }

    pub fn defines(&self, symbol: &str) -> bool {
        self.defined_symbol_sizes.contains_key(symbol)
    }

    pub fn defines_or_references(&self, symbol: &str) -> bool {
        self.defines(symbol) || self.undefined_symbols.contains(symbol)
    }

    pub fn has_checkpoints(&self) -> bool {
        let mut symbols = self.undefined_symbols.iter();
        symbols.any(|symbol| symbol.starts_with("abc_port_check") || symbol == CHECKPOINT_SYMBOL)
    }

    /// Whether the port prints through stdio, iostream or libf2c, whose number formats differ from
    /// those of flang's runtime.
    pub fn uses_non_flang_output(&self) -> bool {
        self.undefined_symbols.iter().any(|symbol| {
            symbol.contains("printf") || symbol.starts_with("_ZNSo") || symbol == "do_lio"
        })
    }

    /// Returns the defined symbols that contain the routine's name.
    pub fn find_similar_symbols(&self, routine: &Routine) -> Vec<&str> {
        let symbols = self.defined_symbol_sizes.keys().map(String::as_str);
        symbols.filter(|symbol| symbol.to_lowercase().contains(&routine.name)).collect()
    }

    /// Returns the symbol of the static local that has a SAVE variable's name and size.
    pub fn find_matching_static(
        &self,
        program: &FortranProgram,
        storage: &Storage,
    ) -> Option<String> {
        list_static_symbol_candidates(program, storage)
            .into_iter()
            .find(|symbol| self.defined_symbol_sizes.get(symbol) == Some(&storage.size))
    }

    /// Returns the port's initialiser of a COMMON block or SAVE variable, if it has one.
    pub fn get_initial_value(
        &self,
        program: &FortranProgram,
        storage: &Storage,
    ) -> Option<Vec<u8>> {
        let mut bytes = if storage.is_common() {
            self.initial_values.get(&storage.symbol)?.clone()
        } else {
            let symbol = self.find_matching_static(program, storage)?;
            self.initial_values.get(&symbol).cloned().unwrap_or_default()
        };
        bytes.resize(storage.size as usize, 0);
        Some(bytes)
    }

    /// Returns the larger of the port's and the Fortran program's sizes, without the guard zone.
    pub fn get_storage_size(&self, storage: &Storage) -> u64 {
        let port_size = self.defined_symbol_sizes.get(&storage.symbol).copied();
        port_size.unwrap_or(0).max(storage.size)
    }

    /// Returns copies of the objects in which the definitions of Fortran globals are weak, so that
    /// the Fortran definitions take precedence. One more object adds the COMMON blocks' guard zones.
    pub(super) fn weaken_global_symbols(
        &self,
        build_context: &BuildContext,
        program: &FortranProgram,
    ) -> Result<Vec<PathBuf>> {
        let size_reservations = self.emit_size_reservations(program);
        if size_reservations.is_empty() {
            return Ok(self.objects.clone());
        }
        let symbol_list: String = (self.defined_symbol_sizes.keys())
            .filter(|symbol| program.find_storage(symbol).is_some())
            .map(|symbol| format!("{symbol}\n"))
            .collect();
        let symbol_list_path = build_context.write_file("txt", symbol_list)?;
        let mut objects = build_context.map_parallel(&self.objects, |object| {
            let output_path = build_context.allocate_path("o")?;
            let mut objcopy = create_llvm_tool_command("llvm-objcopy")?;
            objcopy.arg("--weaken-symbols").args([&symbol_list_path, object, &output_path]);
            build_context.run_tool(&mut objcopy).map(|_| output_path)
        })?;
        objects.push(build_context.compile_object("ll", &size_reservations)?);
        Ok(objects)
    }

    /// Emits a common symbol for each global that the port uses. The linker gives a common symbol
    /// the largest size of any of its definitions.
    fn emit_size_reservations(&self, program: &FortranProgram) -> String {
        let mut ir = String::new();
        for storage in &program.storages {
            let symbol = &storage.symbol;
            if self.defines(symbol) || storage.is_common() && self.defines_or_references(symbol) {
                let guard_size = if storage.is_common() { COMMON_GUARD_BYTES } else { 0 };
                let size = self.get_storage_size(storage) + guard_size;
                _ = writeln!(
                    ir,
                    "@\"{symbol}\" = common global [{size} x i8] zeroinitializer, align 64"
                );
            }
        }
        ir
    }

    /// Describes each way in which the port's signature is incompatible with the routine's. Such a
    /// port is wrong even if its results happen to be equal.
    pub fn find_signature_mismatches(&self, routine: &Routine) -> Vec<String> {
        let Some(signature) = self.signatures.get(&routine.symbol) else { return Vec::new() };
        let describe_passing =
            |is_reference| if is_reference { "by reference" } else { "by value" };
        let mut mismatches = Vec::new();
        for (parameter, port_type) in routine.parameters.iter().zip(&signature.parameter_types) {
            let is_port_reference = port_type == "ptr";
            // A 64-bit integer can hold an address, so it is compatible with both.
            if port_type != "i64" && is_port_reference != parameter.is_reference() {
                mismatches.push(format!(
                    "Fortran passes {} {}, but the port takes it {}.",
                    parameter.name,
                    describe_passing(parameter.is_reference()),
                    describe_passing(is_port_reference)
                ));
            }
        }
        let (expected, actual) = (&routine.llvm_return_type, &signature.return_type);
        if matches!(expected.as_str(), "float" | "double") && expected != actual {
            mismatches.push(format!(
                "Fortran expects a result of type {expected}, but the port returns {actual}."
            ));
        }
        mismatches
    }

    /// Lists likely causes of a difference: signature mismatches, size mismatches of the globals
    /// that the routine uses, and COMMON blocks with several layouts.
    pub fn list_declaration_warnings(
        &self,
        program: &FortranProgram,
        routine_index: usize,
    ) -> Vec<String> {
        let mut warnings = self.find_signature_mismatches(&program.routines[routine_index]);
        let storage_indices: BTreeSet<_> = program
            .collect_transitive_accesses(routine_index)
            .into_keys()
            .map(|index| program.variables[index].storage)
            .collect();
        for storage in storage_indices.into_iter().map(|index| &program.storages[index]) {
            let Storage { storage_class, size, symbol, .. } = storage;
            // C adds tail padding to a struct.
            let compatible_sizes = *size..=size.next_multiple_of(16);
            if let Some(port_size) = self.defined_symbol_sizes.get(symbol)
                && !compatible_sizes.contains(port_size)
            {
                warnings.push(format!(
                    "{storage_class} has {size} bytes, but the port's {symbol} has {port_size}."
                ));
            }
            if program.list_layouts(storage).len() > 1 {
                warnings.push(format!(
                    "The Fortran declares {storage_class} with several layouts; `abc port scan` lists them."
                ));
            }
        }
        warnings
    }
}

/// Returns the symbols that clang would give a static local that corresponds to a SAVE variable: in
/// C, in f2c's output, and in C++.
fn list_static_symbol_candidates(program: &FortranProgram, storage: &Storage) -> Vec<String> {
    let (Some(Routine { symbol, .. }), [variable_index]) =
        (program.find_owning_routine(storage), &storage.variables[..])
    else {
        return Vec::new();
    };
    let name = &program.variables[*variable_index].name;
    let cxx_symbol = format!("_ZZ{}{symbol}E{}{name}", symbol.len(), name.len());
    vec![format!("{symbol}.{name}"), format!("{symbol}.{name}__"), cxx_symbol]
}

/// Gives the listed globals external linkage, so that abc can find and set them.
fn export_statics(unit: &str, symbols: &BTreeSet<String>) -> String {
    let lines = unit.lines().map(|line| match line.split_once(" = internal global ") {
        Some((name, body)) if parse_symbol(name).is_some_and(|symbol| symbols.contains(symbol)) => {
            format!("{name} = global {body}\n")
        }
        _ => format!("{line}\n"),
    });
    lines.collect()
}

/// Compiles C, C++ or CUDA to unoptimised IR. CUDA is compiled as C++, for CPU threads.
fn compile_c_to_ir(
    build_context: &BuildContext,
    path: &Path,
    flags: &[OsString],
) -> Result<String> {
    let include_directory = build_context.get_include_directory()?;
    let create_clang_command = |language| {
        let mut clang = create_compiler_command(language);
        clang.args(C_FLAGS.split(' ')).args(flags).arg("-I").arg(&include_directory);
        clang
    };
    let (mut clang, source_path) = match Language::from_source(path) {
        Some(language) => (create_clang_command(language), path.to_owned()),
        None => {
            // Headers are inlined first, since they can contain kernel launches too.
            let mut preprocessor = create_clang_command(Language::Cxx);
            preprocessor.args(["-E", "-frewrite-includes", "-xc++"]).arg(path);
            let cuda_source = build_context.run_tool(&mut preprocessor)?;
            let launch_pattern = Regex::new(r"([\w:]+(?:<[^<>;]*>)?)\s*<<<((?s).*?)>>>")?;
            let cxx_source = launch_pattern.replace_all(&cuda_source, "ABC_LAUNCH((${1}), ${2})");
            let mut clang = create_clang_command(Language::Cxx);
            clang.arg("-include").arg(include_directory.join(CUDA_EMULATION_HEADER));
            (clang, build_context.write_file("cpp", cxx_source.as_bytes())?)
        }
    };
    clang.args(["-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "-"]).arg(source_path);
    build_context.run_tool(&mut clang)
}
