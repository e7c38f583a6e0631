//! Chooses the routines to check.

use anyhow::{Result, bail, ensure};

use super::capture::Captures;
use super::config::CheckConfig;
use crate::build::CompiledPort;
use crate::generated::LIBRARY_MODULE;
use crate::program::{FortranProgram, MAIN_SYMBOL, Routine};

/// Returns the routines' indices, with callees before their callers.
pub fn select_routines(
    config: &CheckConfig,
    program: &FortranProgram,
    port: Option<&CompiledPort>,
    loaded_captures: Option<&Captures>,
) -> Result<Vec<usize>> {
    ensure!(
        program.find_routine_by_symbol(MAIN_SYMBOL).is_some(),
        "the --fortran sources have no main program; add one that calls the routines"
    );
    let resolve_names = |names: &[String]| -> Result<Vec<_>> {
        names.iter().map(|name| program.resolve_routine_name(name)).collect()
    };
    let requested = resolve_names(&config.routines)?;
    let ignored = resolve_names(&config.ignored_routines)?;
    let is_captured = |index: &usize| {
        loaded_captures.is_none_or(|captures| captures.call_counts.contains_key(index))
    };
    let has_own_main = port.is_some_and(|port| port.defines("main"));

    for index in &requested {
        let routine = &program.routines[*index];
        ensure!(
            is_captured(index) || routine.uses_host_association(),
            "the --load file has no calls of {routine}; create it again with --routine {routine}"
        );
        ensure_checkable(routine, port)?;
    }
    let is_candidate = |index: &usize| requested.is_empty() && !ignored.contains(index);
    // Without extern "C", the Fortran routine would silently run in place of the port's.
    for (index, routine) in program.routines.iter().enumerate() {
        if is_candidate(&index)
            && !has_own_main
            && port.is_some_and(|port| has_cxx_name(port, routine))
        {
            ensure_checkable(routine, port)?;
        }
    }

    let mut selected = program.list_callees_postorder(0..program.routines.len());
    selected.retain(|index| {
        let routine = &program.routines[*index];
        let is_user_routine =
            !routine.is_main() && routine.module.as_deref() != Some(LIBRARY_MODULE);
        requested.contains(index)
            || is_candidate(index) && is_user_routine && ensure_checkable(routine, port).is_ok()
    });
    ensure!(
        selected.iter().any(is_captured) || loaded_captures.is_none() && has_own_main,
        "the port defines none of the {} routines; it must use flang's symbols, such as relax_ for RELAX",
        if loaded_captures.is_some() { "captured" } else { "Fortran" }
    );
    Ok(selected)
}

/// Whether the port defines the routine's symbol with C++ name mangling.
fn has_cxx_name(port: &CompiledPort, routine: &Routine) -> bool {
    let prefix = format!("_Z{}{}", routine.symbol.len(), routine.symbol);
    port.find_similar_symbols(routine).iter().any(|symbol| symbol.starts_with(&prefix))
}

fn ensure_checkable(routine: &Routine, port: Option<&CompiledPort>) -> Result<()> {
    ensure!(
        !routine.uses_host_association(),
        "{routine} is an internal procedure that uses its host's variables; check its host instead"
    );
    let Some(port) = port.filter(|port| !port.defines(&routine.symbol)) else { return Ok(()) };
    let hint = match port.find_similar_symbols(routine).first() {
        Some(symbol) if symbol.starts_with("_Z") => "; C++ and CUDA need extern \"C\"".to_owned(),
        Some(symbol) => format!(", though it defines {symbol}"),
        None => String::new(),
    };
    bail!("the port does not define {}{hint}", routine.symbol)
}
