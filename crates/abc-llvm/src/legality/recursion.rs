//! Keeps the stack frames of recursive functions from growing.
//!
//! A clone is checked exactly: the code generator lays out its frame after that of the baseline
//! body, and a clone whose frame is too large is not entered in a deep recursion. A function without a clone has no
//! baseline frame to compare with, so it does not get the actions that grow frames. A transformation
//! of abc's own creates a plain clone for the check, if the function is directly recursive.
//!
//! After `self-inline`, one frame holds several levels of the recursion, and may be that many times
//! as large. A recursion through any other call still needs a frame for each level, so such a call
//! keeps the limit for one level.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use abc_plan::{Action, Effect, Feature, Features, Stage, Transform};

use crate::analysis::PassContext;
use crate::ir::{Call, Function, Module};

/// The attribute that holds a clone's [`Recursion`].
const RECURSION_ATTRIBUTE: &str = "abc-recursion";
/// The attribute that holds the number of recursion levels in a clone's body, if it is not 1.
const LEVEL_COUNT_ATTRIBUTE: &str = "abc-recursion-levels";
/// The attribute that holds the [`Recursion`] through the other calls of such a clone.
const OTHER_RECURSION_ATTRIBUTE: &str = "abc-other-recursion";
/// The attributes that hold a baseline body's [`Frame`], after frame layout.
const FRAME_BYTES_ATTRIBUTE: &str = "abc-frame-bytes";
const TAIL_CALL_ATTRIBUTE: &str = "abc-has-tail-call";

/// A function's stack frame, after frame layout.
#[derive(Clone, Copy)]
pub struct Frame {
    pub bytes: u64,
    pub has_tail_call: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr)]
pub enum Recursion {
    /// It reaches an indirect call or a function of another module, which may call it again.
    Possible,
    /// It is part of a cycle of direct calls in the module.
    Direct,
}

impl Recursion {
    pub fn from_features(features: &Features) -> Option<Recursion> {
        match (features[Feature::IsOnCallCycle], features[Feature::IsPossiblyRecursive]) {
            (1.., _) => Some(Recursion::Direct),
            (_, 1..) => Some(Recursion::Possible),
            _ => None,
        }
    }

    pub fn set_features(self, features: &mut Features) {
        features[Feature::IsOnCallCycle] = (self == Recursion::Direct).into();
        features[Feature::IsPossiblyRecursive] = 1;
    }

    fn compute_max_frame_bytes(self, baseline_bytes: u64) -> u64 {
        match self {
            Recursion::Direct => baseline_bytes + baseline_bytes / 8,
            Recursion::Possible => baseline_bytes + baseline_bytes / 4 + 32,
        }
    }

    /// Whether a function without a clone may have the action.
    pub fn allows_without_clone(self, action: Action) -> bool {
        // These actions duplicate a loop body or lengthen live ranges, which adds spill slots.
        let adds_spills = matches!(
            action.stem(),
            "nest" | "sched" | "tune" | "unroll" | "unroll-exits" | "width"
        ) || matches!(
            action.name(),
            "interleave=4" | "late=gvn" | "pass=unroll-full" | "slp=eager"
        );
        // These add stack buffers, or keep more values live in a loop.
        let grows_frame = matches!(
            action.effect(),
            Effect::Transform(
                Transform::Jam
                    | Transform::Precompute
                    | Transform::Bitmask
                    | Transform::Extremum
                    | Transform::Count
                    | Transform::Promote
                    | Transform::Specialize
                    | Transform::Divide,
                _
            )
        );
        let transforms_ir = action.stage() == Stage::Middle
            && !matches!(
                action.effect(),
                Effect::SkipPasses(_) | Effect::SetBranchWeights | Effect::DropProfile
            );
        !adds_spills && !grows_frame && (self == Recursion::Possible || !transforms_ir)
    }

    /// Marks `clone` for [`fits_frame_limit`].
    pub fn limit_frame(self, context: PassContext, clone: Function, original: Function) {
        clone.set_attribute(RECURSION_ATTRIBUTE, self.into());
        if get_level_count(clone) > 1
            && let Some(other) = find_other_recursion(context, clone, original)
        {
            clone.set_attribute(OTHER_RECURSION_ATTRIBUTE, other.into());
        }
    }
}

pub fn get_level_count(function: Function) -> u32 {
    function.attribute(LEVEL_COUNT_ATTRIBUTE).and_then(|text| text.parse().ok()).unwrap_or(1)
}

/// Records that each call of the original in `clone` is `level_count` levels deep.
pub fn set_level_count(clone: Function, level_count: u32) {
    clone.set_attribute(LEVEL_COUNT_ATTRIBUTE, &level_count.to_string());
}

/// How `clone` may be entered again, other than by its own calls of `original`.
fn find_other_recursion(
    context: PassContext,
    clone: Function,
    original: Function,
) -> Option<Recursion> {
    let (mut visited, mut pending) = (HashSet::from([original]), vec![clone]);
    let mut recursion = None;
    while let Some(caller) = pending.pop() {
        for call in caller.calls() {
            match call.callee().filter(|callee| callee.is_defined()) {
                Some(callee) if callee == original && caller != clone => {
                    return Some(Recursion::Direct);
                }
                Some(callee) => pending.extend(visited.insert(callee).then_some(callee)),
                None if may_call_back(context, caller, call) => {
                    recursion = Some(Recursion::Possible)
                }
                None => {}
            }
        }
    }
    recursion
}

/// A node of the call graph. `None` stands for all code outside the module.
type Node = Option<Function>;

pub fn find_recursive_functions(
    context: PassContext,
    module: Module,
) -> HashMap<Function, Recursion> {
    let mut edges: HashSet<(Node, Node)> = HashSet::new();
    for caller in module.definitions() {
        edges.extend((caller.name() != b"main").then_some((None, Some(caller))));
        for call in caller.calls() {
            let callee = call.callee().filter(|callee| callee.is_defined());
            if callee.is_some() || may_call_back(context, caller, call) {
                edges.insert((Some(caller), callee));
            }
        }
    }
    let direct_edges = edges.iter().filter(|(caller, callee)| caller.and(*callee).is_some());
    let direct = find_cyclic_nodes(direct_edges.copied())
        .flatten()
        .map(|function| (function, Recursion::Direct));
    let possible = find_cyclic_nodes(edges.iter().copied())
        .flatten()
        .map(|function| (function, Recursion::Possible));
    possible.chain(direct).filter(|(function, _)| !function.has_attribute("norecurse")).collect()
}

fn may_call_back(context: PassContext, caller: Function, call: Call) -> bool {
    let is_leaf = |callee: Function| {
        callee.has_attribute("noreturn")
            || callee.has_attribute("nocallback")
            || callee.name().starts_with(b"_Fortran")
            || (context.is_library_function(caller, callee) && callee.name() != b"qsort")
    };
    !call.is_intrinsic() && !call.is_inline_assembly() && !call.callee().is_some_and(is_leaf)
}

/// The nodes on a cycle, or on a path between two cycles.
fn find_cyclic_nodes<N: Copy + Eq + Hash>(
    edges: impl Iterator<Item = (N, N)>,
) -> impl Iterator<Item = N> {
    let edges: Vec<_> = edges.collect();
    let reaching_cycle = remove_sinks(edges.iter().copied());
    let reached_from_cycle = remove_sinks(edges.iter().map(|&(from, to)| (to, from)));
    reaching_cycle.into_iter().filter(move |node| reached_from_cycle.contains(node))
}

/// Repeatedly removes the nodes without successors, and returns the remaining ones.
fn remove_sinks<N: Copy + Eq + Hash>(edges: impl Iterator<Item = (N, N)>) -> HashSet<N> {
    let mut out_degrees: HashMap<N, usize> = HashMap::new();
    let mut predecessors: HashMap<N, Vec<N>> = HashMap::new();
    for (from, to) in edges {
        *out_degrees.entry(from).or_default() += 1;
        predecessors.entry(to).or_default().push(from);
    }
    let mut sinks: Vec<N> =
        predecessors.keys().copied().filter(|node| !out_degrees.contains_key(node)).collect();
    while let Some(sink) = sinks.pop() {
        for predecessor in predecessors.remove(&sink).unwrap_or_default() {
            let out_degree = out_degrees.entry(predecessor).or_default();
            *out_degree -= 1;
            sinks.extend((*out_degree == 0).then_some(predecessor));
        }
    }
    out_degrees.into_iter().filter(|&(_, degree)| degree > 0).map(|(node, _)| node).collect()
}

/// The check keeps its state in IR attributes, since with `-save-temps` the code generator runs in
/// another process than the session.
pub fn record_baseline_frame(baseline: Function, frame: Frame) {
    baseline.set_attribute(FRAME_BYTES_ATTRIBUTE, &frame.bytes.to_string());
    if frame.has_tail_call {
        baseline.set_attribute(TAIL_CALL_ATTRIBUTE, "");
    }
}

pub fn has_frame_limit(clone: Function) -> bool {
    clone.has_attribute(RECURSION_ATTRIBUTE)
}

/// Whether the `frame` of the recursive `clone` is known to use little more stack than `baseline`'s.
pub fn fits_frame_limit(clone: Function, frame: Frame, baseline: Function) -> bool {
    let recursion = clone.attribute(RECURSION_ATTRIBUTE).and_then(|text| text.parse().ok());
    let baseline_bytes =
        baseline.attribute(FRAME_BYTES_ATTRIBUTE).and_then(|text| text.parse().ok());
    let Some((recursion, baseline_bytes)) = recursion.zip(baseline_bytes) else { return false };
    // A realigned frame allows no tail call, so a recursion in constant space would grow.
    let lost_tail_call = baseline.has_attribute(TAIL_CALL_ATTRIBUTE) && !frame.has_tail_call;
    let compute_limit = |kind| Recursion::compute_max_frame_bytes(kind, baseline_bytes);
    let other = clone.attribute(OTHER_RECURSION_ATTRIBUTE).and_then(|text| text.parse().ok());
    !lost_tail_call
        && frame.bytes <= u64::from(get_level_count(clone)) * compute_limit(recursion)
        && other.is_none_or(|other| frame.bytes <= compute_limit(other))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::find_cyclic_nodes;

    /// Compares the result with a transitive closure, on every graph of four nodes in which only
    /// node 0 may have a self-loop.
    #[test]
    fn cyclic_nodes_are_those_that_reach_a_cycle_and_are_reached_from_one() {
        let pairs = (0..4).flat_map(|from| (0..4).map(move |to| (from, to)));
        let pairs: Vec<(usize, usize)> =
            pairs.filter(|&(from, to)| from != to || from == 0).collect();
        for bits in 0..1u32 << pairs.len() {
            let edges =
                (0..pairs.len()).filter(|index| bits >> index & 1 == 1).map(|index| pairs[index]);
            let mut reaches = [[false; 4]; 4];
            edges.clone().for_each(|(from, to)| reaches[from][to] = true);
            for (via, from, to) in (0..64).map(|index| (index / 16, index / 4 % 4, index % 4)) {
                reaches[from][to] |= reaches[from][via] && reaches[via][to];
            }
            let on_cycle = || (0..4).filter(|&node| reaches[node][node]);
            let is_expected = |&node: &usize| {
                on_cycle().any(|other| reaches[node][other])
                    && on_cycle().any(|other| reaches[other][node])
            };
            let expected: BTreeSet<_> = (0..4).filter(is_expected).collect();
            assert_eq!(find_cyclic_nodes(edges).collect::<BTreeSet<_>>(), expected, "{bits:#b}");
        }
    }
}
