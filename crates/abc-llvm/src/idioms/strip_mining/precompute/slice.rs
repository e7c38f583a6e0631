//! Selects the instructions that are worth computing in vectors.

use std::collections::{HashMap, HashSet};

use crate::analysis::Loop;
use crate::idioms::strip_mining::operands::Operands;
use crate::ir::{Opcode, Value};
use crate::legality::float_exceptions::can_raise;

/// A cheaper expression stays scalar, since its buffer would cost as much.
const MIN_EXPRESSION_COST: i32 = 3;

pub struct Slice {
    /// The values that the scalar code reads from buffers.
    pub results: Vec<Value>,
    /// The results, and the instructions that compute them.
    pub instructions: Vec<Value>,
    /// The estimated number of scalar instructions that it saves in each iteration.
    pub saving: i32,
}

/// An instruction that can be computed ahead of its iteration.
#[derive(Clone, Copy, Default)]
struct Candidate {
    /// The cost of its expression tree.
    cost: i32,
    /// False for integer arithmetic on inductions, which LLVM reduces to additions.
    has_data: bool,
}

impl Slice {
    /// `is_input` selects the loads that it may use.
    pub fn find(operands: &mut Operands, is_input: &dyn Fn(Value) -> bool) -> Slice {
        let target = operands.shape.target;
        let candidates = find_candidates(operands, is_input);
        let is_costly = |value: Value| {
            let candidate = candidates.get(&value).filter(|_| operands.is_varying(value));
            candidate.is_some_and(|it| it.has_data && it.cost >= MIN_EXPRESSION_COST)
        };
        let has_scalar_user =
            |value: Value| value.users().any(|it| target.defines(it) && !is_costly(it));
        let mut results = Vec::new();
        for value in target.instructions().filter(|&it| is_costly(it) && has_scalar_user(it)) {
            let result = strip_extensions(value);
            results.extend((!results.contains(&result)).then_some(result));
        }
        let instructions = list_expressions(operands, &results);
        let cost: i32 = instructions.iter().map(|&it| estimate_saving(operands, it)).sum();
        Slice { saving: cost - results.len() as i32, results, instructions }
    }

    /// Whether it may raise a floating-point exception.
    pub fn can_raise(&self) -> bool {
        let is_library_call =
            |value: Value| value.as_call().is_some_and(|call| !call.is_intrinsic());
        self.instructions.iter().any(|&value| can_raise(value) || is_library_call(value))
    }

    pub fn list_loads(&self) -> impl Iterator<Item = Value> {
        self.instructions.iter().copied().filter(|value| value.is(Opcode::LLVMLoad))
    }
}

/// An upper bound of [`Slice::saving`] that needs no analysis.
pub fn estimate_max_saving(target: Loop) -> i32 {
    let blocks = target.list_blocks().into_iter().filter(|&block| target.is_unconditional(block));
    let costs = blocks.flat_map(|block| block.instructions()).map(estimate_cost);
    // One instruction for a buffer, and two for the increment and the exit test.
    costs.map(|cost| cost.max(0)).sum::<i32>() - 3
}

fn find_candidates(
    operands: &mut Operands,
    is_input: &dyn Fn(Value) -> bool,
) -> HashMap<Value, Candidate> {
    let (target, mut candidates) = (operands.shape.target, HashMap::<Value, Candidate>::new());
    for value in target.instructions().filter(|value| target.is_unconditional(value.block())) {
        let is_load = value.is(Opcode::LLVMLoad);
        if operands.classify(value).is_none() || (is_load && !is_input(value)) {
            continue;
        }
        let has_data = (is_load || value.ty().is_float()) && operands.is_varying(value);
        let own = Candidate { cost: estimate_saving(operands, value), has_data };
        let total = list_operands(operands, value).into_iter().try_fold(own, |total, operand| {
            let operand = candidates.get(&operand)?;
            let cost = total.cost.saturating_add(operand.cost);
            Some(Candidate { cost, has_data: total.has_data || operand.has_data })
        });
        candidates.extend(total.map(|total| (value, total)));
    }
    candidates
}

/// The instructions of the loop that the vector form of `value` uses.
fn list_operands(operands: &Operands, value: Value) -> Vec<Value> {
    let is_leaf = value.is_phi() || (value.is(Opcode::LLVMLoad) && operands.is_varying(value));
    value.operands().filter(|&it| !is_leaf && operands.shape.target.defines(it)).collect()
}

fn list_expressions(operands: &Operands, roots: &[Value]) -> Vec<Value> {
    let (mut worklist, mut visited, mut values) = (roots.to_vec(), HashSet::new(), Vec::new());
    while let Some(value) = worklist.pop() {
        if visited.insert(value) {
            values.push(value);
            worklist.extend(list_operands(operands, value));
        }
    }
    values
}

/// A scalar load extends its result at no cost.
fn strip_extensions(mut value: Value) -> Value {
    while value.is(Opcode::LLVMZExt) || value.is(Opcode::LLVMSExt) {
        value = value.operand(0);
    }
    value
}

fn estimate_saving(operands: &Operands, value: Value) -> i32 {
    let is_strided = || {
        let stream = value.is(Opcode::LLVMLoad).then(|| operands.find_stream(value)).flatten();
        stream.is_some_and(|stream| stream.stride.unsigned_abs() != value.access_size())
    };
    match operands.is_varying(value) {
        false => 0,
        // Each lane is loaded and inserted.
        true if is_strided() => -1,
        true => estimate_cost(value),
    }
}

/// The scalar cost, in simple instructions. It is negative if SSE2's vector form is slower.
fn estimate_cost(value: Value) -> i32 {
    use Opcode::*;
    let is_long = |value: Value| value.ty().is_integer() && value.ty().element_bits() == 64;
    match value.opcode() {
        Some(LLVMFDiv) => 8,
        Some(LLVMMul | LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) if is_long(value) => -2,
        Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => 3,
        Some(LLVMShl | LLVMLShr | LLVMAShr) if !value.operand(1).is_constant() => -1,
        Some(LLVMSIToFP | LLVMUIToFP) if is_long(value.operand(0)) => 0,
        Some(LLVMFPToSI | LLVMFPToUI) if is_long(value) => 0,
        Some(LLVMSIToFP | LLVMUIToFP | LLVMFPToSI | LLVMFPToUI) => 2,
        Some(LLVMCall) => match value.as_call().and_then(|call| call.builtin_name()) {
            Some(b"sqrt" | b"sqrtf") => 8,
            Some(b"fabs") => 1,
            _ => 2,
        },
        Some(LLVMPHI | LLVMZExt | LLVMSExt | LLVMTrunc | LLVMFreeze | LLVMGetElementPtr) => 0,
        Some(LLVMBr | LLVMStore) => 0,
        _ => 1,
    }
}
