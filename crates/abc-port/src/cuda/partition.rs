//! Partitions the shared memory that a routine accesses into the regions that are transferred to
//! the device: whole variables, or the components of a scalar of derived type.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::accesses::{AccessAnalysis, MemoryAccess, SharedObject};
use super::routine::KernelRoutine;
use crate::memory::Descriptor;
use crate::program::{BoundExpr, Declaration, DerivedType, ElementType, StorageClass, Variable};

pub struct TransferRegion {
    pub name: String,
    pub object: SharedObject,
    /// The byte offset of the region in `object`.
    pub offset: i64,
    /// In bytes. `None` if it comes from a descriptor at run time.
    pub size: Option<BoundExpr>,
    pub element_type: ElementType,
    pub is_descriptor: bool,
    /// If set, the host array holds one such region per item.
    pub is_per_item: bool,
    /// Whether the launcher can refer to it. flang gives SAVE variables internal linkage.
    pub is_linkable: bool,
    /// Indices into [`AccessAnalysis::accesses`].
    pub access_indices: Vec<usize>,
}

/// A variable or component, and the accesses that fall within it.
struct AccessedVariable {
    name: String,
    object: SharedObject,
    offset: i64,
    access_indices: Vec<usize>,
}

struct Partitioner<'p, 'm, 'a> {
    kernel: &'p KernelRoutine<'p>,
    accesses: &'p [MemoryAccess<'m, 'a>],
    accesses_by_object: BTreeMap<&'p SharedObject, Vec<usize>>,
    regions: Vec<TransferRegion>,
}

impl TransferRegion {
    pub fn constant_size(&self) -> Option<i64> {
        self.size.as_ref()?.as_constant()
    }
}

pub fn partition_memory(
    kernel: &KernelRoutine,
    memory: &AccessAnalysis,
) -> Result<Vec<TransferRegion>> {
    let mut accesses_by_object = BTreeMap::<_, Vec<_>>::new();
    for (index, access) in memory.accesses.iter().enumerate() {
        accesses_by_object.entry(&access.pointer.object).or_default().push(index);
    }
    let mut partitioner = Partitioner {
        kernel,
        accesses: &memory.accesses,
        accesses_by_object: accesses_by_object.clone(),
        regions: Vec::new(),
    };
    for (object, access_indices) in accesses_by_object {
        match object {
            SharedObject::Parameter(index) => {
                let parameter = &kernel.routine.parameters[*index];
                let name = parameter.name.clone();
                let declaration = parameter
                    .declaration
                    .as_ref()
                    .with_context(|| format!("the type of {name} is unknown"))?;
                let variable =
                    AccessedVariable { name, object: object.clone(), offset: 0, access_indices };
                partitioner.partition_variable(variable, declaration)?;
            }
            SharedObject::Global(symbol) => {
                partitioner.partition_global(symbol, &access_indices)?
            }
            // It is handled together with its descriptor.
            SharedObject::DescriptorTarget(..) => {}
        }
    }
    let assigned_count: usize =
        partitioner.regions.iter().map(|region| region.access_indices.len()).sum();
    ensure!(
        assigned_count == memory.accesses.len(),
        "the routine dereferences a pointer whose target cannot be transferred"
    );
    Ok(partitioner.regions)
}

impl Partitioner<'_, '_, '_> {
    fn partition_global(&mut self, symbol: &str, access_indices: &[usize]) -> Result<()> {
        let program = self.kernel.program;
        let storage = program
            .find_storage(symbol)
            .with_context(|| format!("no --fortran source defines {symbol}"))?;
        let used_variables = program.collect_transitive_accesses(self.kernel.routine_index);
        // Variables that overlap, through EQUIVALENCE or differing COMMON layouts, form one group.
        let mut groups: Vec<(Range<u64>, Vec<&Variable>)> = Vec::new();
        for index in storage.variables.iter().filter(|index| used_variables.contains_key(index)) {
            let variable = &program.variables[*index];
            match groups.last_mut().filter(|(range, _)| variable.offset < range.end) {
                Some((range, members)) => {
                    range.end = range.end.max(variable.byte_range().end);
                    members.push(variable);
                }
                None => groups.push((variable.byte_range(), vec![variable])),
            }
        }
        for (range, members) in groups {
            let mut names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
            names.dedup();
            let variable = AccessedVariable {
                name: names.join("/"),
                object: SharedObject::Global(symbol.to_owned()),
                offset: range.start as i64,
                access_indices: self
                    .filter_by_offset(access_indices, range.start as i64..range.end as i64),
            };
            let declaration = &members[0].declaration;
            if members
                .iter()
                .all(|member| member.byte_range() == range && member.declaration == *declaration)
            {
                self.partition_variable(variable, declaration)?;
            } else {
                self.partition_variable(
                    variable,
                    &Declaration::untyped_bytes(range.end - range.start),
                )?;
            }
        }
        Ok(())
    }

    /// Returns the accesses whose constant offset is in `offsets`.
    fn filter_by_offset(&self, access_indices: &[usize], offsets: Range<i64>) -> Vec<usize> {
        let indices = access_indices.iter().copied();
        indices.filter(|&index| offsets.contains(&self.accesses[index].pointer.offset)).collect()
    }

    fn is_per_item(&self, object: &SharedObject) -> bool {
        matches!(object, SharedObject::Parameter(index) if self.kernel.per_item_parameters.contains(index))
    }

    fn partition_variable(
        &mut self,
        variable: AccessedVariable,
        declaration: &Declaration,
    ) -> Result<()> {
        let derived_types = &self.kernel.program.derived_types;
        if variable.access_indices.is_empty() {
            return Ok(());
        }
        if !declaration.is_direct() {
            return self.partition_descriptor(variable, declaration);
        }
        if let ElementType::Derived(index) = declaration.element_type
            && !declaration.is_array()
            && !self.is_per_item(&variable.object)
            && let Some(components) = self.split_components(&variable, &derived_types[index])
        {
            for (component, declared) in
                components.into_iter().zip(&derived_types[index].components)
            {
                self.partition_variable(component, &declared.declaration)?;
            }
            return Ok(());
        }
        let size = self.compute_transfer_size(&variable, declaration)?;
        self.add_data_region(variable, declaration.element_type, Some(size))
    }

    /// Adds a region for the descriptor itself, and then those for its target.
    fn partition_descriptor(
        &mut self,
        descriptor: AccessedVariable,
        declaration: &Declaration,
    ) -> Result<()> {
        let name = descriptor.name.clone();
        let is_modified =
            descriptor.access_indices.iter().any(|&index| self.accesses[index].is_write);
        ensure!(
            !is_modified,
            "the routine allocates or associates {name}; do that before the loop"
        );
        let object =
            SharedObject::DescriptorTarget(Box::new(descriptor.object.clone()), descriptor.offset);
        let size =
            BoundExpr::Constant(Descriptor::compute_size(declaration.shape.len(), false) as i64);
        self.add_region(descriptor, ElementType::Untyped, Some(size)).is_descriptor = true;

        let Some(access_indices) = self.accesses_by_object.get(&object).cloned() else {
            return Ok(());
        };
        let target = AccessedVariable { name, object, offset: 0, access_indices };
        match declaration.element_type {
            derived_type @ ElementType::Derived(_) if !declaration.is_array() => {
                self.partition_variable(target, &Declaration::scalar(derived_type))
            }
            element_type => self.add_data_region(target, element_type, None),
        }
    }

    /// Assigns each access to a component. Returns `None` if an access spans several components.
    fn split_components(
        &self,
        variable: &AccessedVariable,
        derived_type: &DerivedType,
    ) -> Option<Vec<AccessedVariable>> {
        let components = derived_type.components.iter().map(|component| {
            let offset = variable.offset + component.offset as i64;
            let end = offset + component.size as i64;
            let mut access_indices = self.filter_by_offset(&variable.access_indices, offset..end);
            access_indices.retain(|&index| {
                let access = &self.accesses[index];
                access.pointer.offset + access.size.unwrap_or(0) as i64 <= end
            });
            let name = format!("{}%{}", variable.name, component.name);
            AccessedVariable { name, object: variable.object.clone(), offset, access_indices }
        });
        let components: Vec<_> = components.collect();
        let assigned_count: usize =
            components.iter().map(|component| component.access_indices.len()).sum();
        (assigned_count == variable.access_indices.len()).then_some(components)
    }

    fn compute_transfer_size(
        &self,
        variable: &AccessedVariable,
        declaration: &Declaration,
    ) -> Result<BoundExpr> {
        let name = &variable.name;
        let Some(size) = declaration.compute_size(&self.kernel.program.derived_types) else {
            bail!("the size of {name} is unknown, so it cannot be transferred; declare its bounds");
        };
        // Legacy code writes `a(1)` for an assumed-size argument.
        let has_placeholder_extent = matches!(variable.object, SharedObject::Parameter(_))
            && declaration
                .shape
                .last()
                .is_some_and(|last| last.extent == Some(BoundExpr::Constant(1)))
            && variable
                .access_indices
                .iter()
                .any(|&index| self.accesses[index].pointer.has_dynamic_offset);
        ensure!(
            !has_placeholder_extent,
            "{name} is declared with an extent of 1, but may be larger; declare its actual bounds"
        );
        ensure!(
            !self.kernel.item_parameter.is_some_and(|index| declaration.depends_on(index)),
            "the bounds of {name} depend on the loop index, so it cannot be transferred"
        );
        Ok(size)
    }

    fn add_data_region(
        &mut self,
        variable: AccessedVariable,
        element_type: ElementType,
        size: Option<BoundExpr>,
    ) -> Result<()> {
        let loads_pointer = |&index: &usize| self.accesses[index].instruction.operands[0] == "ptr";
        ensure!(
            !variable.access_indices.iter().any(loads_pointer),
            "the elements of {} have pointer or allocatable components, which cannot be transferred",
            variable.name
        );
        self.add_region(variable, element_type, size);
        Ok(())
    }

    fn add_region(
        &mut self,
        variable: AccessedVariable,
        element_type: ElementType,
        size: Option<BoundExpr>,
    ) -> &mut TransferRegion {
        let AccessedVariable { name, object, offset, access_indices } = variable;
        let storage = match &object {
            SharedObject::Global(symbol) => self.kernel.program.find_storage(symbol),
            _ => None,
        };
        let is_linkable = storage.is_none_or(|storage| {
            matches!(storage.storage_class, StorageClass::Common(_) | StorageClass::Module(_))
        });
        let is_per_item = self.is_per_item(&object);
        self.regions.push_mut(TransferRegion {
            name,
            object,
            offset,
            size,
            element_type,
            is_descriptor: false,
            is_per_item,
            is_linkable,
            access_indices,
        })
    }
}
