//! Links the variants of the program. An object that several variants share is compiled once.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use xxhash_rust::xxh3::xxh3_128;

use super::context::{BuildContext, LinkedProgram};
use super::fortran::FortranUnits;
use super::inputs::split_flags;
use super::instrumentation::{Instrumentation, instrument_unit};
use super::port::CompiledPort;
use crate::program::FortranProgram;

const AGENT_SOURCE: &str = include_str!("../agent/agent.c");
/// Redirects the functions that the agent intercepts.
const AGENT_LINK_FLAG: &str =
    "-Wl,--wrap=main,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free,--wrap=isatty";

pub struct Linker<'a> {
    build_context: &'a BuildContext,
    program: &'a FortranProgram,
    fortran: &'a FortranUnits,
    flags: Vec<OsString>,
    captured_routines: Vec<usize>,
    /// Object files, by the hash of their source text.
    object_cache: Mutex<HashMap<u128, PathBuf>>,
}

impl<'a> Linker<'a> {
    pub fn new(
        build_context: &'a BuildContext,
        program: &'a FortranProgram,
        fortran: &'a FortranUnits,
        link_flags: &[String],
        captured_routines: Vec<usize>,
    ) -> Result<Self> {
        let mut flags = [fortran.flags.clone(), split_flags(link_flags)?].concat();
        // flang passes an internal procedure as a trampoline on the stack.
        if fortran.units.iter().any(|unit| unit.contains("@llvm.init.trampoline")) {
            flags.push("-Wl,-z,execstack".into());
        }
        let object_cache = Mutex::default();
        Ok(Linker { build_context, program, fortran, flags, captured_routines, object_cache })
    }

    fn lock_object_cache(&self) -> MutexGuard<'_, HashMap<u128, PathBuf>> {
        self.object_cache.lock().expect("no thread panics while it holds the object cache")
    }

    pub fn list_cached_objects(&self) -> HashMap<u128, PathBuf> {
        self.lock_object_cache().clone()
    }

    pub fn add_cached_object(&self, source_hash: u128, contents: &[u8]) -> Result<()> {
        let path = self.build_context.write_file("o", contents)?;
        self.lock_object_cache().insert(source_hash, path);
        Ok(())
    }

    /// Links the Fortran program for the sampling profiler.
    pub fn link_profiled(&self) -> Result<LinkedProgram> {
        let objects = self.compile_units(|_| Instrumentation::Profile)?;
        self.build_context.link(&objects, &self.flags).context("cannot link the Fortran program")
    }

    /// Links the Fortran program with the agent, for capturing and replaying calls.
    pub fn link_instrumented(&self) -> Result<LinkedProgram> {
        let mut objects =
            self.compile_units(|_| Instrumentation::Capture(&self.captured_routines))?;
        objects.push(self.compile_cached("c", AGENT_SOURCE)?);
        let flags = [&self.flags[..], &[AGENT_LINK_FLAG.into()]].concat();
        self.build_context.link(&objects, &flags).context("cannot link the Fortran program")
    }

    /// Links the program with the port's routines in place of the Fortran ones. The port uses the
    /// Fortran program's globals.
    pub fn link_ported(&self, port: &CompiledPort) -> Result<LinkedProgram> {
        self.link_with_port(port, port.weaken_global_symbols(self.build_context, self.program)?)
    }

    /// Links a port that has its own `main`. It keeps its own definitions of the globals.
    pub fn link_standalone(&self, port: &CompiledPort) -> Result<LinkedProgram> {
        self.link_with_port(port, port.objects.clone())
    }

    fn link_with_port(
        &self,
        port: &CompiledPort,
        mut objects: Vec<PathBuf>,
    ) -> Result<LinkedProgram> {
        let routines = &self.program.routines;
        let replaced_routines: Vec<_> = (0..routines.len())
            .filter(|&index| {
                port.defines(&routines[index].symbol) && !routines[index].uses_host_association()
            })
            .collect();
        // A unit without a replaced routine is instrumented as in `link_instrumented`, so that its
        // cached object is reused.
        objects.extend(self.compile_units(|unit_index| {
            if replaced_routines.iter().any(|&index| routines[index].unit_index == unit_index) {
                Instrumentation::Replace(&replaced_routines)
            } else {
                Instrumentation::Capture(&self.captured_routines)
            }
        })?);
        objects.push(self.compile_cached("c", AGENT_SOURCE)?);
        // A Fortran port can redefine a module's constants. Its objects come first, so they are used.
        let port_flags = [AGENT_LINK_FLAG, "-Wl,--allow-multiple-definition"].map(OsString::from);
        let flags = [&self.flags[..], &port_flags, &port.libraries].concat();
        self.build_context.link(&objects, &flags).context("cannot link the port")
    }

    /// Instruments and compiles each unit. `select_mode` maps a unit's index to its
    /// instrumentation.
    fn compile_units<'r>(
        &self,
        select_mode: impl Fn(usize) -> Instrumentation<'r> + Sync,
    ) -> Result<Vec<PathBuf>> {
        self.build_context.map_parallel(self.fortran.units.iter().enumerate(), |(index, unit)| {
            self.compile_cached("ll", &instrument_unit(self.program, unit, select_mode(index)))
        })
    }

    fn compile_cached(&self, extension: &str, source: &str) -> Result<PathBuf> {
        let source_hash = xxh3_128(source.as_bytes());
        if let Some(path) = self.lock_object_cache().get(&source_hash) {
            return Ok(path.clone());
        }
        let path = self.build_context.compile_object(extension, source)?;
        self.lock_object_cache().insert(source_hash, path.clone());
        Ok(path)
    }
}
