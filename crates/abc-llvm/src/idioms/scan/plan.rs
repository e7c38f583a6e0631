//! Checks that the iterations on a fast path can be skipped, and records how.

use super::conditions::{ConditionGroup, PathConditions, group_conditions, merge_byte_classes};
use super::direct_exit::DirectExit;
use super::emitter::MAX_RANGE_COUNT;
use super::evolution::{Bound, Evolution};
use super::expression::{Expression, ExpressionParser, Operation, Stream};
use super::fast_path::FastPath;
use crate::analysis::Loop;
use crate::idioms::Mismatch;
use crate::idioms::matcher::Require;
use crate::ir::{Function, IntPredicate, Opcode, Value};

/// The lanes' results must fit in a general-purpose register.
const MAX_LANE_COUNT: u32 = 32;
const MAX_DEPENDENCE_COUNT: usize = 8;

/// Computes what a value will be after some skipped iterations.
pub enum Update {
    /// The value in iteration 0, and its step.
    Affine(Value, i64),
    /// A function of the last skipped iteration's elements.
    Loaded(Expression),
}

/// A load or a store.
#[derive(Clone, Copy, PartialEq)]
pub struct Access {
    pub instruction: Value,
    pub stride: i64,
}

/// Two accesses that may overlap. One of them is a store.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    /// An access with a stride, and one without.
    Invariant { moving: Access, invariant: Value },
    /// A store and a load with the same stride. `allows_overlap` is true if the store may overwrite
    /// the element of its own iteration.
    Parallel { store: Access, load: Value, allows_overlap: bool },
}

pub struct ScanPlan {
    pub path: FastPath,
    pub assumptions: Vec<(Value, bool)>,
    pub bounds: Vec<Bound>,
    pub groups: Vec<ConditionGroup>,
    /// The lanes that each iteration spans.
    pub unroll_factor: u32,
    pub lane_count: u32,
    /// Whether the first lane belongs to the last iteration.
    pub is_backward: bool,
    /// Each header phi, with its value in the next iteration.
    pub variables: Vec<(Value, Update)>,
    /// The stores to invariant addresses, in order.
    pub invariant_stores: Vec<(Value, Update)>,
    /// A store that copies the elements of a stream.
    pub copy: Option<(Value, Stream)>,
    pub dependences: Vec<Dependence>,
    pub direct_exit: Option<DirectExit>,
}

impl ScanPlan {
    pub fn new(
        target: Loop,
        path: FastPath,
        includes_sparse_loops: bool,
    ) -> Result<ScanPlan, Mismatch> {
        let function = target.analyses.function;
        let mut parser = ExpressionParser::new(Evolution::new(target, path.clone()));
        let PathConditions { conditions, testing_blocks } = PathConditions::parse(&mut parser)?;
        let has_exit = testing_blocks
            .iter()
            .flat_map(|block| block.successors())
            .any(|it| !target.contains(it));
        let has_store = path.accesses.iter().any(|access| access.is(Opcode::LLVMStore));
        (has_exit || has_store || includes_sparse_loops).or_unrelated()?;
        let streams: Vec<_> = conditions.iter().flat_map(Expression::list_streams).collect();
        let unroll_factor = compute_unroll_factor(&streams)?;
        let mut plan = ScanPlan {
            path,
            assumptions: parser.evolution.assumptions.clone(),
            bounds: Vec::new(),
            groups: Vec::new(),
            unroll_factor,
            lane_count: select_lane_count(function, &streams).max(2 * unroll_factor),
            is_backward: streams[0].stride < 0,
            variables: Vec::new(),
            invariant_stores: Vec::new(),
            copy: None,
            dependences: Vec::new(),
            direct_exit: None,
        };
        let added_effects = plan.add_effects(&mut parser);
        let is_copy = added_effects.is_ok() && plan.copy.is_some();
        (has_exit || is_copy || includes_sparse_loops).or_unrelated()?;
        added_effects.map_err(|error| if has_exit { error } else { Mismatch::Unrelated })?;
        (!function.has_attribute("noimplicitfloat") && function.has_target_feature("+sse2"))
            .or_reject("the function may not use SSE2")?;
        plan.add_dependences(&parser.evolution, &streams)?;
        let has_lookup = conditions.iter().any(Expression::has_lookup);
        let conditions = merge_byte_classes(conditions, function.module())?;
        plan.groups = group_conditions(conditions, unroll_factor.into(), target.analyses);
        (streams[0].stride.abs() <= 8 || plan.groups.iter().any(|it| it.offsets.len() > 1))
            .or_reject("the tested elements are more than 8 bytes apart")?;
        (plan.estimate_probability() > 0.0).or_unrelated()?;
        if !has_lookup && plan.has_several_exact_tests() && plan.path.has_all_alternatives() {
            plan.direct_exit = DirectExit::find(target, &plan.path, &testing_blocks);
        }
        plan.bounds = parser.evolution.bounds;
        Ok(plan)
    }

    fn add_effects(&mut self, parser: &mut ExpressionParser) -> Result<(), Mismatch> {
        for phi in self.path.header().phis() {
            let next = self.path.find_phi_value(phi).or_unrelated()?;
            let update = match parser.evolution.get_step(phi) {
                Some(step) => Some(Update::Affine(next, step)),
                None => parse_update(parser, next),
            };
            let update = update.or_reject("a variable accumulates a value that is not constant")?;
            self.variables.push((phi, update));
        }
        let stores = self.path.accesses.iter().filter(|access| access.is(Opcode::LLVMStore));
        for &store in stores {
            const REASON: &str = "a store neither copies the elements nor has an invariant address";
            let stride = parser.evolution.get_step(store.operand(1)).or_reject(REASON)?;
            if stride == 0 {
                let update = parse_update(parser, store.operand(0)).or_reject(REASON)?;
                self.invariant_stores.push((store, update));
                continue;
            }
            let value = parser.parse_value(store.operand(0), false).ok();
            let source = value.and_then(|value| value.as_stream()).or_reject(REASON)?;
            (source.stride == stride && stride.unsigned_abs() == store.access_size())
                .or_reject(REASON)?;
            self.copy.is_none().or_reject("the loop copies to more than one array")?;
            may_call_memmove(store.block().function()).or_reject("-fno-builtin forbids memmove")?;
            self.copy = Some((store, source));
        }
        Ok(())
    }

    /// Finds the pairs of accesses that need a run-time check. `tested` are the conditions' streams.
    fn add_dependences(
        &mut self,
        evolution: &Evolution,
        tested: &[Stream],
    ) -> Result<(), Mismatch> {
        let mut streams = tested.to_vec();
        streams.extend(self.loaded_updates().flat_map(Expression::list_streams));
        // An update loads iteration 0's element again if no iteration is skipped.
        let is_reloaded = self.loaded_updates().next().is_some();
        streams.extend(self.copy.map(|(_, source)| source));
        let create_access = |instruction, stride| Access { instruction, stride };
        let copy = self.copy.map(|(store, source)| create_access(store, source.stride));
        let invariant_stores = self.invariant_stores.iter().map(|it| create_access(it.0, 0));
        let loads = (streams.iter().map(|stream| create_access(stream.load, stream.stride)))
            .chain(evolution.invariant_loads.iter().map(|&load| create_access(load, 0)));
        let pairs = (invariant_stores.clone().chain(copy))
            .flat_map(|store| loads.clone().map(move |load| (store, load)))
            .chain(invariant_stores.clone().filter_map(|store| Some((copy?, store))));
        let (target, mut dependences) = (evolution.target, Vec::new());
        for (store, other) in pairs {
            let (writer, accessor) = (store.instruction, other.instruction);
            if !target.analyses.get_mod_ref(writer, accessor, Some(target)).may_write {
                continue;
            }
            let dependence = match (store.stride, other.stride) {
                (0, 0) => return Err(Mismatch::Rejected("a store may change an invariant load")),
                (0, _) => Dependence::Invariant { moving: other, invariant: writer },
                (_, 0) => Dependence::Invariant { moving: store, invariant: accessor },
                _ => {
                    (store.stride == other.stride
                        && writer.access_size() == accessor.access_size())
                    .or_reject("a store may overlap a load that has another stride")?;
                    let is_delayed = streams.iter().any(|it| it.load == accessor && it.is_delayed);
                    let first =
                        self.path.accesses.iter().find(|it| [writer, accessor].contains(it));
                    let allows_overlap = first == Some(&accessor) && !is_delayed && !is_reloaded;
                    Dependence::Parallel { store, load: accessor, allows_overlap }
                }
            };
            dependences.extend((!dependences.contains(&dependence)).then_some(dependence));
        }
        self.dependences = dependences;
        (self.dependences.len() <= MAX_DEPENDENCE_COUNT)
            .or_reject("more than 8 pairs of accesses may overlap")
    }

    pub fn loaded_updates(&self) -> impl Iterator<Item = &Expression> {
        let updates = self.variables.iter().chain(&self.invariant_stores);
        updates.filter_map(|(_, update)| match update {
            Update::Affine(..) => None,
            Update::Loaded(expression) => Some(expression),
        })
    }

    /// Whether the scalar loop has several tests, and the vector loop stops only where one fails.
    fn has_several_exact_tests(&self) -> bool {
        let count_tests = |group: &ConditionGroup| match &group.condition.operation {
            Operation::InClass(class) => class.list_ranges(true).len(),
            _ => 1,
        };
        let test_count: usize = self.groups.iter().map(count_tests).sum();
        self.unroll_factor == 1
            && self.assumptions.is_empty()
            && (2..=MAX_RANGE_COUNT).contains(&test_count)
    }

    /// A static estimate of the probability that an iteration takes the fast path.
    pub fn estimate_probability(&self) -> f64 {
        self.groups.iter().map(|group| estimate_probability(&group.condition)).product()
    }
}

fn estimate_probability(condition: &Expression) -> f64 {
    match &condition.operation {
        Operation::InClass(class) => class.estimate_probability(),
        Operation::Compare(IntPredicate::LLVMIntEQ) | Operation::OneOf(_) => 0.1,
        Operation::Compare(IntPredicate::LLVMIntNE) => 0.9,
        Operation::Binary(Opcode::LLVMXor) => 1.0 - estimate_probability(&condition.operands[0]),
        _ => 0.5,
    }
}

fn parse_update(parser: &mut ExpressionParser, value: Value) -> Option<Update> {
    if let Some(step) = parser.evolution.get_step(value) {
        return Some(Update::Affine(value, step));
    }
    let expression = parser.parse_value(value, false).ok()?;
    let is_current = expression.list_streams().iter().all(|stream| !stream.is_delayed);
    (is_current && !expression.has_lookup()).then_some(Update::Loaded(expression))
}

/// The ratio of the stride to the element size, which all streams must share.
fn compute_unroll_factor(streams: &[Stream]) -> Result<u32, Mismatch> {
    let get_factor = |stream: &Stream| stream.stride.unsigned_abs() / stream.load.access_size();
    let first = streams.first().or_unrelated()?;
    let factor = get_factor(first);
    // A delayed backward vector starts at iteration 0's element, so it must end with it.
    let is_compatible = |stream: &Stream| {
        let is_aligned = stream.stride.signum() == first.stride.signum()
            && !(stream.is_delayed && stream.stride < 0);
        get_factor(stream) == factor && (factor == 1 || is_aligned)
    };
    (2 * factor <= MAX_LANE_COUNT.into() && streams.iter().all(is_compatible)).or_unrelated()?;
    Ok(factor as u32)
}

/// One vector of bytes, or two of wider elements.
fn select_lane_count(function: Function, streams: &[Stream]) -> u32 {
    let vector_size = if function.has_target_feature("+avx2") { 32 } else { 16 };
    let element_size = streams.iter().map(|stream| stream.load.access_size() as u32).max();
    vector_size / element_size.map_or(1, |size| size.div_ceil(2))
}

fn may_call_memmove(function: Function) -> bool {
    !function.has_attribute("no-builtins") && !function.has_attribute("no-builtin-memmove")
}
