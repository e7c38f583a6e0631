//! The routine that becomes a kernel, and the roles of its parameters.

use anyhow::{Context, Result, bail, ensure};

use super::config::CudaConfig;
use crate::build::FortranUnits;
use crate::c::to_c_identifier;
use crate::ir::Module;
use crate::program::{FortranProgram, Routine};

pub struct KernelRoutine<'a> {
    pub program: &'a FortranProgram,
    pub routine_index: usize,
    pub routine: &'a Routine,
    /// The parameter that receives the item's index.
    pub item_parameter: Option<usize>,
    /// The parameters for which each item receives its own element of an array.
    pub per_item_parameters: Vec<usize>,
    /// Whether the routine or a callee declares a local array pointer, which can remap its target's
    /// bounds.
    pub has_array_pointers: bool,
}

impl<'a> KernelRoutine<'a> {
    pub fn from_config(
        config: &CudaConfig,
        program: &'a FortranProgram,
        fortran: &FortranUnits,
    ) -> Result<Self> {
        let routine_index = program.resolve_routine_name(&config.routine)?;
        let routine = &program.routines[routine_index];
        ensure!(
            routine.llvm_return_type == "void",
            "--routine {routine} returns a value; wrap it in a subroutine that stores the result"
        );
        ensure!(
            !routine.uses_host_association(),
            "--routine {routine} uses its host's variables; pass them as arguments instead"
        );
        let (item_parameter, per_item_parameters) = assign_parameter_roles(config, routine)?;
        for parameter in per_item_parameters.iter().map(|&index| &routine.parameters[index]) {
            let is_direct =
                parameter.declaration.as_ref().is_some_and(|declaration| declaration.is_direct());
            ensure!(
                is_direct && parameter.is_reference(),
                "{} cannot be a per-item argument (--each), since it is passed by value or by descriptor",
                parameter.name
            );
        }
        let callees = program.list_callees_postorder([routine_index]);
        let has_array_pointers = (fortran.units.iter())
            .flat_map(|unit| Module::parse(unit).find_routines_with_array_pointers())
            .filter_map(|symbol| program.find_routine_by_symbol(&symbol))
            .any(|index| callees.contains(&index));
        Ok(Self {
            program,
            routine_index,
            routine,
            item_parameter,
            per_item_parameters,
            has_array_pointers,
        })
    }

    /// The prefix of the generated functions' and files' names.
    pub fn format_c_name(&self) -> String {
        to_c_identifier(&self.routine.name)
    }

    /// The indices of all parameters except the item's index.
    pub fn list_launcher_parameters(&self) -> impl Iterator<Item = usize> {
        (0..self.routine.parameters.len()).filter(|&index| Some(index) != self.item_parameter)
    }

    /// The indices of the launcher's parameters that are passed by value.
    pub fn list_value_parameters(&self) -> impl Iterator<Item = usize> {
        self.list_launcher_parameters()
            .filter(|&index| !self.routine.parameters[index].is_reference())
    }
}

/// Returns the item parameter and the per-item parameters.
fn assign_parameter_roles(
    config: &CudaConfig,
    routine: &Routine,
) -> Result<(Option<usize>, Vec<usize>)> {
    let parameters = &routine.parameters;
    let find_parameter = |option: &str, name: &str| {
        let index =
            parameters.iter().position(|parameter| parameter.name.eq_ignore_ascii_case(name));
        index.with_context(|| format!("{option}: {routine} has no argument {name}"))
    };
    let per_item_parameters: Vec<_> = config
        .per_item_arguments
        .iter()
        .map(|name| find_parameter("--each", name))
        .collect::<Result<_>>()?;
    let candidates: Vec<_> = (0..parameters.len())
        .filter(|&index| {
            parameters[index].is_scalar_integer() && !per_item_parameters.contains(&index)
        })
        .collect();
    let item_parameter = match (&config.item_argument, &candidates[..]) {
        (Some(name), _) => {
            let index = find_parameter("--item", name)?;
            ensure!(
                candidates.contains(&index),
                "--item {name} must be an integer scalar that --each does not list"
            );
            Some(index)
        }
        (None, _) if !per_item_parameters.is_empty() => None,
        (None, []) => {
            let arguments =
                (0..parameters.len()).filter(|&index| parameters[index].declaration.is_some());
            return Ok((None, arguments.collect()));
        }
        (None, [index]) => Some(*index),
        (None, _) => Some(infer_item_parameter(routine, &candidates)?),
    };
    Ok((item_parameter, per_item_parameters))
}

/// Returns the only candidate that the routine does not write and that no bound depends on.
fn infer_item_parameter(routine: &Routine, candidates: &[usize]) -> Result<usize> {
    let can_be_loop_index = |&index: &usize| {
        !routine.effects.written_parameters.contains(&index)
            && !routine.parameter_declarations().any(|declaration| declaration.depends_on(index))
    };
    if let [index] = Vec::from_iter(candidates.iter().copied().filter(can_be_loop_index))[..] {
        return Ok(index);
    }
    let names: Vec<_> =
        candidates.iter().map(|&index| routine.parameters[index].name.as_str()).collect();
    bail!(
        "cannot infer which argument of {routine} is the loop index; use --item with {}",
        names.join(" or ")
    )
}
