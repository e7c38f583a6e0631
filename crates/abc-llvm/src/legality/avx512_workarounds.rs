//! Works around two miscompiles in LLVM 22's AVX-512 code generator. `shim/machine_code.cpp` works
//! around a third.
//!
//! - It folds a `trunc` into a masked store. If the mask has a single lane set, it then stores that
//!   lane at its original width, over the next element. So such a store becomes a scalar one first.
//! - It widens a masked access of 8 bytes to 16, and clears the new mask bits with a move that it
//!   drops if the mask is spilled. So the mask is widened first, behind opaque inline assembly.

use llvm_sys::core::LLVMGetAggregateElement;

use crate::ffi::llvm;
use crate::ir::{Builder, Call, Function, Opcode, Value};

/// Returns whether it changed the function.
pub fn apply_mask_workarounds(function: Function) -> bool {
    let mut has_changed = false;
    for call in function.calls().collect::<Vec<_>>() {
        let name = call.callee().map_or(&[][..], |callee| callee.name());
        if let Some(lane) = find_single_stored_lane(call) {
            replace_by_scalar_store(call.0, lane);
        } else if name.starts_with(b"llvm.masked.store.v8i8.") {
            widen_masked_access(call.0, true);
        } else if name.starts_with(b"llvm.masked.load.v8i8.") {
            widen_masked_access(call.0, false);
        } else {
            continue;
        }
        has_changed = true;
    }
    has_changed
}

fn find_single_stored_lane(call: Call) -> Option<u32> {
    call.callee().filter(|callee| callee.name().starts_with(b"llvm.masked.store."))?;
    let mask = Some(call.0.operand(2)).filter(|mask| mask.is_constant())?;
    let is_set = |&lane: &u32| {
        let bit = llvm!(LLVMGetAggregateElement(mask.0, lane));
        !bit.is_null() && Value(bit).as_integer().is_some_and(|bit| bit != 0)
    };
    let mut lanes = (0..mask.ty().lane_count()?).filter(is_set);
    lanes.next().filter(|_| lanes.next().is_none())
}

fn replace_by_scalar_store(store: Value, lane: u32) {
    let builder = Builder::before(store);
    let index = builder.integer_type(64).constant(lane.into());
    let value = builder.build_extract_element(store.operand(0), index);
    let address = builder.build_element_address(value.ty(), store.operand(1), index);
    builder.build_store(value, address).set_alignment(1);
    store.erase();
}

fn widen_masked_access(access: Value, is_store: bool) {
    // For a load, `data` is the pass-through operand.
    let (data, address, mask) = if is_store { (0, 1, 2) } else { (2, 0, 1) };
    let builder = Builder::before(access);
    let [boolean, byte, word] = [1, 8, 16].map(|bit_count| builder.integer_type(bit_count));
    let bits = builder.build_cast(Opcode::LLVMBitCast, access.operand(mask), byte);
    let bits = builder.build_opaque_copy(builder.build_cast(Opcode::LLVMZExt, bits, word), false);

    let mut arguments = [0, 1, 2].map(|index| access.operand(index));
    arguments[mask] = builder.build_cast(Opcode::LLVMBitCast, bits, boolean.vector_of(16));
    arguments[data] = builder.build_shuffle(arguments[data], 0..16);
    let name = if is_store { "llvm.masked.store" } else { "llvm.masked.load" };
    let types = [arguments[data].ty(), arguments[address].ty()];
    let result = builder.build_intrinsic(name, &types, &arguments);
    if is_store { access.erase() } else { access.replace_with(builder.build_shuffle(result, 0..8)) }
}
