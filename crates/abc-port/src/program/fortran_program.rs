//! Queries about the whole program: name lookup, the call graph and storage layouts.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail};

use super::bound_expr::{AddressBase, BoundInput};
use super::declaration::{Declaration, DerivedType};
use super::routine::{ModRef, Routine};
use super::storage::{Storage, StorageClass, Variable, demangle_component};

/// Routines, storages, variables and derived types refer to each other by their indices here.
#[derive(Default)]
pub struct FortranProgram {
    pub routines: Vec<Routine>,
    pub storages: Vec<Storage>,
    pub variables: Vec<Variable>,
    pub derived_types: Vec<DerivedType>,
    /// By symbol.
    pub(super) routine_indices: HashMap<String, usize>,
    /// By symbol.
    pub(super) storage_indices: HashMap<String, usize>,
}

/// One way of dividing a storage into variables.
pub struct StorageLayout {
    pub variables: Vec<usize>,
    /// The routines that declare a COMMON block with this layout. Empty for other storage.
    pub routines: Vec<usize>,
}

impl FortranProgram {
    pub fn find_routine_by_symbol(&self, symbol: &str) -> Option<usize> {
        self.routine_indices.get(symbol).copied()
    }

    pub fn find_storage(&self, symbol: &str) -> Option<&Storage> {
        Some(&self.storages[*self.storage_indices.get(symbol)?])
    }

    /// Accepts `name`, `module::name` or a symbol, and returns the routine's index.
    pub fn resolve_routine_name(&self, name: &str) -> Result<usize> {
        let lowercase_name = name.to_lowercase();
        let find_matches = |predicate: &dyn Fn(&Routine) -> bool| -> Vec<_> {
            let routines = self.routines.iter().enumerate();
            routines.filter(|(_, routine)| !routine.is_main() && predicate(routine)).collect()
        };
        let mut matches = find_matches(&|routine| {
            routine.symbol == name || routine.to_string() == lowercase_name
        });
        if matches.is_empty() {
            matches = find_matches(&|routine| routine.name == lowercase_name);
        }
        match matches[..] {
            [(index, _)] => Ok(index),
            [] => bail!("the Fortran program has no routine {name}; `abc port scan` lists them"),
            _ => {
                let candidates: Vec<_> = matches
                    .iter()
                    .map(|(_, routine)| format!("{routine} ({})", routine.symbol))
                    .collect();
                bail!("the routine name {name} is ambiguous; use {}", candidates.join(" or "))
            }
        }
    }

    /// Returns `roots` and all their transitive callees, with callees before their callers.
    pub fn list_callees_postorder(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let (mut visited, mut postorder) = (BTreeSet::new(), Vec::new());
        for root in roots {
            self.visit_callees(root, &mut visited, &mut postorder);
        }
        postorder
    }

    fn visit_callees(
        &self,
        index: usize,
        visited: &mut BTreeSet<usize>,
        postorder: &mut Vec<usize>,
    ) {
        if visited.insert(index) {
            for &callee in &self.routines[index].effects.callees {
                self.visit_callees(callee, visited, postorder);
            }
            postorder.push(index);
        }
    }

    /// Returns the globals that a routine and its transitive callees access, by variable index.
    pub fn collect_transitive_accesses(&self, routine_index: usize) -> BTreeMap<usize, ModRef> {
        let mut accesses = BTreeMap::<usize, ModRef>::new();
        for callee in self.list_callees_postorder([routine_index]) {
            for (&variable, &access) in &self.routines[callee].effects.variables {
                accesses.entry(variable).or_default().merge(access);
            }
        }
        accesses
    }

    /// Whether the routine or a transitive callee performs I/O on an external unit.
    pub fn performs_io(&self, routine_index: usize) -> bool {
        let callees = self.list_callees_postorder([routine_index]);
        callees.iter().any(|&callee| self.routines[callee].effects.first_io_statement.is_some())
    }

    /// Returns the variables by which a routine refers to `symbol + offset`: all those that start
    /// there, or else the nearest one that contains it.
    pub(super) fn find_variables_at(
        &self,
        symbol: &str,
        offset: i64,
        routine_index: usize,
    ) -> Vec<usize> {
        let Some(Storage { variables, .. }) = self.find_storage(symbol) else { return Vec::new() };
        let offset = offset.max(0) as u64;
        let candidate_count =
            variables.partition_point(|&index| self.variables[index].offset <= offset);
        let nearest_first = variables[..candidate_count].iter().rev().copied();
        let is_visible = |&index: &usize| {
            let variable = &self.variables[index];
            variable.byte_range().contains(&offset)
                && (variable.declared_in.is_empty()
                    || variable.declared_in.contains(&routine_index))
        };
        let exact_matches: Vec<_> = nearest_first
            .clone()
            .take_while(|&index| self.variables[index].offset == offset)
            .filter(is_visible)
            .collect();
        if !exact_matches.is_empty() {
            return exact_matches;
        }
        let nearest = variables[..candidate_count].last().copied();
        nearest_first.clone().find(is_visible).or(nearest).into_iter().collect()
    }

    /// Chooses the variables by which to report the bytes of `storage`. A routine's declarations
    /// are used only where they extend past those of the routines before it in `preferred_routines`.
    pub fn select_variable_names(
        &self,
        storage: &Storage,
        preferred_routines: &[usize],
    ) -> Vec<usize> {
        let get_priority = |&index: &usize| {
            let declared_in = &self.variables[index].declared_in;
            let priority =
                preferred_routines.iter().position(|routine| declared_in.contains(routine));
            priority.unwrap_or(preferred_routines.len() + declared_in.first().unwrap_or(&0))
        };
        let mut ranked: Vec<_> =
            storage.variables.iter().map(|index| (get_priority(index), *index)).collect();
        ranked.sort_by_key(|&(priority, _)| priority);

        let (mut selected, mut covered_end) = (Vec::new(), 0);
        for group in ranked.chunk_by(|first, second| first.0 == second.0) {
            let previous_end = covered_end;
            for &(_, index) in group {
                let end = self.variables[index].byte_range().end;
                if end > previous_end {
                    selected.push(index);
                }
                covered_end = covered_end.max(end);
            }
        }
        selected
    }

    /// Returns at least one layout. Only a COMMON block can have several.
    pub fn list_layouts(&self, storage: &Storage) -> Vec<StorageLayout> {
        let mut variables_by_routine = BTreeMap::<usize, Vec<usize>>::new();
        for &variable in storage.variables.iter().filter(|_| storage.is_common()) {
            for &routine in &self.variables[variable].declared_in {
                variables_by_routine.entry(routine).or_default().push(variable);
            }
        }
        let mut layouts: Vec<StorageLayout> = Vec::new();
        for (routine, variables) in variables_by_routine {
            match layouts.iter_mut().find(|layout| layout.variables == variables) {
                Some(layout) => layout.routines.push(routine),
                None => layouts.push(StorageLayout { variables, routines: vec![routine] }),
            }
        }
        if layouts.is_empty() {
            layouts
                .push(StorageLayout { variables: storage.variables.clone(), routines: Vec::new() });
        }
        layouts
    }

    /// Returns the routine that declares a SAVE variable.
    pub fn find_owning_routine(&self, storage: &Storage) -> Option<&Routine> {
        let StorageClass::Save(name) = &storage.storage_class else { return None };
        let module = demangle_component(&storage.symbol, 'M');
        self.routines.iter().find(|routine| routine.name == *name && routine.module == module)
    }

    /// Whether any routine writes to `storage`. If none does, it keeps its initial values.
    pub fn is_ever_written(&self, storage: &Storage) -> bool {
        let mut accesses = self.routines.iter().flat_map(|routine| {
            storage.variables.iter().filter_map(|index| routine.effects.variables.get(index))
        });
        accesses.any(|access| access.writes)
    }

    /// Whether a routine other than the main program can refer to `storage` by name.
    pub fn is_shared(&self, storage: &Storage) -> bool {
        let accesses_storage = |routine: &Routine| {
            storage.variables.iter().any(|index| routine.effects.variables.contains_key(index))
        };
        storage.storage_class != StorageClass::MainProgram
            || self.routines.iter().any(|routine| !routine.is_main() && accesses_storage(routine))
    }

    /// Returns the Fortran name of a bound's input in the scope of a routine, or `…` if it has none.
    fn format_bound_input(&self, routine_index: Option<usize>, input: &BoundInput) -> String {
        let find_name = |routine_index: usize| {
            let parameters = &self.routines[routine_index].parameters;
            match input {
                // A hidden length parameter means an assumed length.
                BoundInput::Parameter { index, .. } if parameters[*index].declaration.is_none() => {
                    Some("*")
                }
                BoundInput::Parameter { index, .. } => Some(parameters[*index].name.as_str()),
                BoundInput::Load { base: AddressBase::Parameter(index), .. } => {
                    let parameter = &parameters[*index];
                    parameter.is_scalar_integer().then_some(parameter.name.as_str())
                }
                BoundInput::Load { base: AddressBase::Global(symbol), offset, .. } => {
                    let index = self.find_variables_at(symbol, *offset, routine_index).pop()?;
                    Some(self.variables[index].name.as_str())
                }
            }
        };
        routine_index.and_then(find_name).unwrap_or("…").to_owned()
    }

    /// Formats a declaration such as `real(8) :: a(0:n)`, in the scope of a routine if one is given.
    pub fn format_declaration(
        &self,
        routine_index: Option<usize>,
        name: &str,
        declaration: &Declaration,
    ) -> String {
        let format_input = |input: &BoundInput| self.format_bound_input(routine_index, input);
        let type_name = declaration.format_type(&self.derived_types, &format_input);
        format!("{type_name} :: {name}{}", declaration.format_bounds(&format_input))
    }
}
