//! Typed access to a function's machine code after block placement, and to LLVM's scheduling models.

mod ffi;

pub use self::ffi::{MachineBlockInfo, MachineFunctionRef, MachineInstruction, SchedulingInfo};
use crate::ffi::{FfiString, llvm};

/// Valid during the code generator's hook.
#[derive(Clone, Copy)]
pub struct MachineFunction(pub MachineFunctionRef);

pub struct MachineBlock {
    pub info: MachineBlockInfo,
    pub instructions: Vec<MachineInstruction>,
}

pub struct SchedulingModel(ffi::SchedulingModelRef);

impl MachineFunction {
    /// The reachable blocks, in reverse postorder.
    pub fn list_blocks(self) -> Vec<MachineBlock> {
        let (mut block_count, mut instruction_count) = (0, 0);
        llvm!(ffi::abc_count_machine_code(self.0, &mut block_count, &mut instruction_count));
        let mut blocks = vec![MachineBlockInfo::default(); block_count];
        let mut instructions = vec![MachineInstruction::default(); instruction_count];
        llvm!(ffi::abc_describe_machine_code(
            self.0,
            blocks.as_mut_ptr(),
            instructions.as_mut_ptr()
        ));
        let mut instructions = instructions.into_iter();
        let create_block = |info: MachineBlockInfo| MachineBlock {
            info,
            instructions: instructions.by_ref().take(info.instruction_count as usize).collect(),
        };
        // The shim leaves an unreachable block zeroed, and no alignment is 0.
        blocks.into_iter().take_while(|info| info.alignment > 0).map(create_block).collect()
    }

    /// Returns `None` if LLVM has no model of the CPU.
    pub fn create_scheduling_model(self, cpu_name: &str) -> Option<SchedulingModel> {
        let handle = llvm!(ffi::abc_create_scheduling_model(self.0, FfiString::new(cpu_name)));
        (!handle.is_null()).then(|| SchedulingModel(handle))
    }
}

impl SchedulingModel {
    pub fn get_info(&self, instruction: &MachineInstruction) -> SchedulingInfo {
        let mut info = SchedulingInfo::default();
        llvm!(ffi::abc_get_scheduling_info(self.0, instruction.handle, &mut info));
        info
    }
}

impl Drop for SchedulingModel {
    fn drop(&mut self) {
        llvm!(ffi::abc_destroy_scheduling_model(self.0))
    }
}
