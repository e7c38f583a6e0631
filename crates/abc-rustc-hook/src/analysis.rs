//! Loops, guards and features, computed without LLVM's analyses, which its C API does not expose.

use std::collections::{HashMap, HashSet};

use abc_plan::{Feature, Features, INEXACT_LIBM_FUNCTIONS};

use crate::ir::{Block, Call, Function};

/// Given +0 and -0, these intrinsics may return either.
const MIN_MAX_INTRINSICS: [&str; 4] = ["minnum", "maxnum", "minimumnum", "maximumnum"];
/// The results of these intrinsics depend on inlining.
const FRAME_INTRINSICS: [&str; 2] = ["returnaddress", "frameaddress"];
/// A callee with more stack memory than this is not inlined.
const MAX_CALLEE_STACK_BYTES: u64 = 64;

pub struct Loop {
    pub latches: Vec<Block>,
    pub blocks: HashSet<Block>,
    pub is_innermost: bool,
}

/// The natural loops, in the order of their headers. Irreducible cycles are omitted.
pub fn find_loops(function: Function) -> Vec<Loop> {
    let entry = function.list_blocks().next().expect("a definition has an entry block");
    let mut predecessors: HashMap<Block, Vec<Block>> = HashMap::new();
    let mut latches: HashMap<Block, Vec<Block>> = HashMap::new();
    let (mut visited, mut on_path) = (HashSet::from([entry]), HashSet::from([entry]));
    let mut path = vec![(entry, entry.list_successors())];
    while let Some((block, successors)) = path.last_mut() {
        let block = *block;
        let Some(successor) = successors.next() else {
            on_path.remove(&block);
            path.pop();
            continue;
        };
        predecessors.entry(successor).or_default().push(block);
        if on_path.contains(&successor) {
            latches.entry(successor).or_default().push(block);
        } else if visited.insert(successor) {
            on_path.insert(successor);
            path.push((successor, successor.list_successors()));
        }
    }

    let build_loop = |header: Block| {
        let loop_latches = latches.get(&header)?.clone();
        let (mut blocks, mut worklist) = (HashSet::from([header]), loop_latches.clone());
        while let Some(block) = worklist.pop() {
            if blocks.insert(block) {
                // Only the entry block has no predecessors. If it is reached, the header does not
                // dominate the latch.
                worklist.extend(predecessors.get(&block)?);
            }
        }
        let is_innermost =
            blocks.iter().all(|block| *block == header || !latches.contains_key(block));
        Some(Loop { latches: loop_latches, blocks, is_innermost })
    };
    function.list_blocks().filter_map(build_loop).collect()
}

/// Whether `call` calls one of `names`. The name `sin` matches `sin`, `sinf` and `llvm.sin.*`.
fn is_call_of(call: Call, mut names: impl Iterator<Item = &'static str>) -> bool {
    let Some(symbol) = call.get_callee().map(Function::get_name) else { return false };
    let stem = symbol.strip_prefix("llvm.").and_then(|rest| rest.split('.').next());
    let stem = stem.unwrap_or(&symbol);
    names.any(|name| matches!(stem.strip_prefix(name), Some("" | "f")))
}

/// Whether the call may return a different result once inlining or unrolling makes an argument
/// constant.
///
/// LLVM folds single precision in double, rewrites powers, and folds `exp2` and `exp10` with `pow`.
/// It evaluates other calls with the C library's function of the same name.
fn is_foldable_float(call: Call) -> bool {
    if !is_call_of(call, INEXACT_LIBM_FUNCTIONS.iter().copied()) {
        return false;
    }
    let arguments = call.list_constant_arguments();
    let is_power = is_call_of(call, ["pow", "powi"].into_iter());
    // Every pipeline rewrites these exponents to one exact operation.
    let is_exact = is_power && matches!(arguments[..], [_, Some(-1.0 | 0.0 | 1.0 | 2.0)]);
    let differs_in_double = is_power || is_call_of(call, ["exp2", "exp10"].into_iter());
    (differs_in_double || !call.returns_double()) && !is_exact && arguments.contains(&None)
}

pub fn has_foldable_floats(function: Function) -> bool {
    function.list_calls().any(is_foldable_float)
}

/// Whether it has a float `min` or `max` whose operands may both be zero. Inlining can change the
/// result's sign.
pub fn has_ambiguous_zero(function: Function) -> bool {
    let may_be_zero = |argument: &Option<f64>| argument.is_none_or(|value| value == 0.0);
    function.list_calls().any(|call| {
        is_call_of(call, MIN_MAX_INTRINSICS.into_iter())
            && call.list_constant_arguments().iter().all(may_be_zero)
    })
}

/// The direct calls within one module.
pub struct CallGraph {
    callees: HashMap<Function, HashSet<Function>>,
    /// The functions with inline assembly or a context-dependent intrinsic.
    context_dependent: HashSet<Function>,
}

impl CallGraph {
    pub fn new(functions: &[Function]) -> CallGraph {
        let list_callees =
            |function: Function| function.list_calls().filter_map(Call::get_callee).collect();
        let is_context_dependent = |call: Call| {
            call.is_inline_assembly()
                || is_call_of(call, MIN_MAX_INTRINSICS.into_iter().chain(FRAME_INTRINSICS))
        };
        CallGraph {
            callees: functions.iter().map(|&function| (function, list_callees(function))).collect(),
            context_dependent: (functions.iter().copied())
                .filter(|function| function.list_calls().any(is_context_dependent))
                .collect(),
        }
    }

    /// False for a recursive function, whose frame must not grow, and for one into which rustc's
    /// pipeline may inline context-dependent code.
    pub fn may_transform(&self, function: Function) -> bool {
        let (mut reached, mut worklist) = (HashSet::new(), vec![function]);
        while let Some(caller) = worklist.pop() {
            let callees = self.callees.get(&caller).into_iter().flatten();
            worklist.extend(callees.filter(|&&callee| reached.insert(callee)));
        }
        let is_inlined =
            |function: &Function| reached.contains(function) && !function.has_attribute("noinline");
        !reached.contains(&function)
            && !self.context_dependent.iter().any(|other| *other == function || is_inlined(other))
    }

    /// The callee of a call in `caller`, if inlining it is safe and not forbidden by its source.
    pub fn get_inlinable_callee(&self, caller: Function, call: Call) -> Option<Function> {
        let callee = call.get_callee().filter(|callee| self.callees.contains_key(callee))?;
        let is_excluded = ["noinline", "cold"]
            .iter()
            .any(|name| callee.has_attribute(name) || call.has_attribute(name));
        // `alwaysinline` overrides the inliner's own check of these.
        let has_same_target = ["target-cpu", "target-features"]
            .iter()
            .all(|name| callee.get_string_attribute(name) == caller.get_string_attribute(name));
        let is_inlinable = !is_excluded
            && has_same_target
            && !callee.is_interposable()
            && callee.count_stack_bytes() <= MAX_CALLEE_STACK_BYTES
            && self.may_transform(callee);
        is_inlinable.then_some(callee)
    }
}

/// The features that [`abc_plan::Action::is_legal_for`] reads.
pub fn compute_guards(function: Function, may_transform: bool) -> Features {
    let mut features = Features::default();
    features[Feature::SizeLevel] = if function.has_attribute("minsize") {
        2
    } else {
        function.has_attribute("optsize").into()
    };
    features[Feature::AllowsMiddleActions] = may_transform.into();
    features[Feature::AllowsIrRewrite] = may_transform.into();
    features[Feature::AllowsCpuTuning] = may_transform.into();
    features
}

/// Adds the features from which the tuner determines the applicable actions.
/// Returns the symbols of the functions that a recipe could inline.
pub fn add_search_features(
    function: Function,
    graph: &CallGraph,
    features: &mut Features,
) -> Vec<String> {
    let (loops, mut inlinable) = (find_loops(function), Vec::new());
    for block in function.list_blocks() {
        let successor_count = block.list_successors().count() as u32;
        features[Feature::BlockCount] += 1;
        features[Feature::BranchCount] += u32::from(successor_count > 1);
        if successor_count > 2 {
            features[Feature::MaxSwitchSuccessorCount] =
                successor_count.max(features[Feature::MaxSwitchSuccessorCount]);
        }
        let calls = block.list_instructions().filter_map(|instruction| instruction.as_call());
        for callee in calls.filter_map(|call| graph.get_inlinable_callee(function, call)) {
            let is_in_loop = loops.iter().any(|natural_loop| natural_loop.blocks.contains(&block));
            features[Feature::InlinableCallCount] += 1;
            features[Feature::InlinableLoopCallCount] += u32::from(is_in_loop);
            inlinable.push(callee.get_name());
        }
    }
    features[Feature::InstructionCount] = function.list_instructions().count() as u32;
    features[Feature::FinalInstructionCount] = features[Feature::InstructionCount];
    features[Feature::LoopCount] = loops.len() as u32;
    // Trip counts are unknown here, so every innermost loop is a candidate.
    features[Feature::CountedLoopCount] =
        loops.iter().filter(|natural_loop| natural_loop.is_innermost).count() as u32;
    // The tuner then names the crate in the function's entry, so that only that crate is rebuilt.
    features[Feature::IsInternal] = 1;
    let has_custom_cpu =
        function.get_string_attribute("target-cpu").is_some_and(|cpu| cpu != "x86-64");
    features[Feature::HasAvx2] = has_custom_cpu.into();
    features[Feature::HasAvx512] = has_custom_cpu.into();
    inlinable
}

#[cfg(test)]
mod tests {
    use std::ffi::{CStr, CString, c_char, c_int};
    use std::ptr::null_mut;

    use super::*;
    use crate::api::{Handle, resolve};
    use crate::ir::Module;

    /// Returns the definitions in `ir`. It uses the system's LLVM, whose C API equals rustc's here.
    fn parse_functions(ir: &CStr) -> Vec<Function> {
        let library = CString::new(abc_plan::env_vars::LLVM_SONAME).unwrap();
        let mut module = null_mut();
        // SAFETY: the signatures are those of `llvm-c`. The context and the module are leaked.
        unsafe {
            assert!(!libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null());
            let context = resolve!("LLVMContextCreate", fn() -> Handle)();
            let copy_buffer = resolve!(
                "LLVMCreateMemoryBufferWithMemoryRangeCopy",
                fn(*const c_char, usize, *const c_char) -> Handle
            );
            let parse =
                resolve!("LLVMParseIRInContext", fn(Handle, Handle, *mut Handle, Handle) -> c_int);
            let buffer = copy_buffer(ir.as_ptr(), ir.count_bytes(), c"".as_ptr());
            assert_eq!(parse(context, buffer, &mut module, null_mut()), 0);
        }
        Module::new(module).list_definitions().collect()
    }

    fn select_names(functions: &[Function], predicate: impl Fn(Function) -> bool) -> Vec<String> {
        functions
            .iter()
            .copied()
            .filter(|&function| predicate(function))
            .map(Function::get_name)
            .collect()
    }

    #[test]
    fn natural_loops_are_found_and_irreducible_cycles_are_not() {
        let functions = parse_functions(
            c"define void @nested(i1 %c) {
                entry: br label %outer
                outer: br label %inner
                inner: br i1 %c, label %inner, label %latch
                latch: br i1 %c, label %outer, label %exit
                exit: ret void
              }
              define void @irreducible(i1 %c) {
                entry: br i1 %c, label %left, label %right
                left: br label %right
                right: br label %left
              }",
        );
        let loops = find_loops(functions[0]);
        let summaries: Vec<_> = loops
            .iter()
            .map(|natural_loop| (natural_loop.blocks.len(), natural_loop.is_innermost))
            .collect();
        assert_eq!(summaries, [(3, false), (1, true)]);
        assert!(find_loops(functions[1]).is_empty());
    }

    #[test]
    fn only_inexact_folds_count_as_foldable_floats() {
        let functions = parse_functions(
            c"define void @sine_f32(float %x) { call float @llvm.sin.f32(float %x) ret void }
              define void @sine_f64(double %x) { call double @llvm.sin.f64(double %x) ret void }
              define void @constant() { call float @llvm.sin.f32(float 1.0) ret void }
              define void @square(double %x) { call double @llvm.pow.f64(double %x, double 2.0) ret void }
              define void @cube(double %x) { call double @llvm.pow.f64(double %x, double 3.0) ret void }",
        );
        assert_eq!(select_names(&functions, has_foldable_floats), ["sine_f32", "cube"]);
    }

    #[test]
    fn recursion_and_inlinable_assembly_prevent_transformation() {
        let functions = parse_functions(
            cr#"define void @recursive() { call void @recursive() ret void }
                define void @calls_recursive() { call void @recursive() ret void }
                define void @assembly() { call void asm "nop", ""() ret void }
                define void @calls_assembly() { call void @assembly() ret void }
                define void @outlined() noinline { call void asm "nop", ""() ret void }
                define void @calls_outlined() { call void @outlined() ret void }"#,
        );
        let graph = CallGraph::new(&functions);
        let names = select_names(&functions, |function| graph.may_transform(function));
        assert_eq!(names, ["calls_recursive", "calls_outlined"]);
    }
}
