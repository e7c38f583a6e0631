//! The functions and structures of `shim/machine_model.cpp`.

use std::ffi::c_void;

use crate::ffi::FfiString;

pub const MAX_REGISTER_COUNT: usize = 10;
pub const MAX_RESOURCE_COUNT: usize = 16;

pub type MachineFunctionRef = *mut c_void;
pub type SchedulingModelRef = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MachineBlockInfo {
    /// The estimated number of executions per call of the function.
    pub frequency: f64,
    /// The probability that the block does not fall through.
    pub jump_probability: f64,
    /// The index of the header of the innermost loop around the block, or -1.
    pub loop_header: i32,
    /// The same for that loop's parent.
    pub parent_loop_header: i32,
    pub alignment: u32,
    pub instruction_count: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct MachineInstruction {
    pub handle: *const c_void,
    /// LLVM's name for the opcode, such as `VADDPDYrm`.
    pub name: FfiString,
    /// 0 without a debug location.
    pub line: u32,
    pub may_load: bool,
    pub may_store: bool,
    pub is_spill_access: bool,
    pub is_call: bool,
    pub is_conditional_branch: bool,
    pub is_indirect_branch: bool,
    /// A register has the same number as its subregisters. 0 is no register.
    pub definitions: [u16; MAX_REGISTER_COUNT],
    pub uses: [u16; MAX_REGISTER_COUNT],
}

#[repr(C)]
#[derive(Default)]
pub struct SchedulingInfo {
    /// The number of micro-operations, divided by the issue width.
    pub issue_cycles: f32,
    pub latency: u16,
    /// For each use, the cycles after the instruction's start at which it reads that register.
    pub read_advances: [i16; MAX_REGISTER_COUNT],
    /// The execution ports and groups of ports that it occupies. 0 is no resource.
    pub resources: [u16; MAX_RESOURCE_COUNT],
    /// The cycles for which it occupies each resource, divided by the resource's unit count.
    pub resource_cycles: [f32; MAX_RESOURCE_COUNT],
}

unsafe extern "C" {
    pub fn abc_count_machine_code(
        function: MachineFunctionRef,
        block_count: &mut usize,
        instruction_count: &mut usize,
    );
    pub fn abc_describe_machine_code(
        function: MachineFunctionRef,
        blocks: *mut MachineBlockInfo,
        instructions: *mut MachineInstruction,
    );
    pub fn abc_create_scheduling_model(
        function: MachineFunctionRef,
        cpu_name: FfiString,
    ) -> SchedulingModelRef;
    pub fn abc_destroy_scheduling_model(model: SchedulingModelRef);
    pub fn abc_get_scheduling_info(
        model: SchedulingModelRef,
        instruction: *const c_void,
        info: &mut SchedulingInfo,
    );
}
