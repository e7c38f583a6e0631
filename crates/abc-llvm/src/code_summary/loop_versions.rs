//! Maps each loop after the last IR pass to the source loop whose iterations it executes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::source_loops::{SourceLoops, WorkCounts, classify_work};
use crate::analysis::{Analyses, Loop};
use crate::ir::{Block, Opcode, Value};

/// A longer stride, in bytes for each source iteration, uses a small part of each cache line.
const MAX_SHORT_STRIDE: f64 = 32.0;

/// One of the loops that a source loop has become: a vector loop, a remainder or a fallback.
pub struct LoopVersion {
    /// `None` for a loop that the source did not have, such as a tile loop.
    pub source_index: Option<usize>,
    /// The source iterations that one iteration executes.
    pub replication: f64,
    pub long_stride_access_count: usize,
}

/// Returns a version for the function without its loops, then one for each loop in preorder. Tags
/// each instruction with the index of its version.
pub fn find_loop_versions(analyses: &Analyses, source: &SourceLoops) -> Vec<LoopVersion> {
    let loops = analyses.list_loops();
    let indexes: HashMap<Block, usize> = loops.iter().map(|it| it.header()).zip(1..).collect();
    let get_index = |target: Option<Loop>| target.map_or(0, |it| indexes[&it.header()]);
    let mut bodies = vec![Vec::new(); loops.len() + 1];
    for block in analyses.function.blocks() {
        bodies[get_index(analyses.find_loop(block))].extend(block.instructions());
    }
    // For each loop, the source loop of its largest innermost descendant, and the size of that.
    let mut descendants: Vec<Option<(usize, Option<usize>)>> = vec![None; loops.len() + 1];
    let mut versions = Vec::new();
    for &target in loops.iter().rev() {
        let (index, depth) = (get_index(Some(target)), target.enclosing_loops().count() as u32);
        let body = &bodies[index];
        let source_index = match descendants[index] {
            Some((_, inner)) => inner.and_then(|inner| source.find_ancestor(inner, depth)),
            None => find_most_common_loop(body, source),
        };
        let largest = descendants[index].or(Some((body.len(), source_index)));
        let parent_index = get_index(target.parent());
        descendants[parent_index] = descendants[parent_index].max(largest);
        let replication = source_index.map_or(1.0, |it| compute_replication(body, it, source));
        let has_long_stride = |&&access: &&Value| {
            get_stride(analyses, target, access)
                .is_some_and(|it| it > MAX_SHORT_STRIDE * replication)
        };
        let long_stride_access_count = body.iter().filter(has_long_stride).count();
        versions.push(LoopVersion { source_index, replication, long_stride_access_count });
    }
    versions.push(LoopVersion {
        source_index: Some(0),
        replication: 1.0,
        long_stride_access_count: 0,
    });
    versions.reverse();
    analyses.function.set_line_tags(|it| get_index(analyses.find_loop(it.block())));
    versions
}

/// The source loop that most of `body` comes from. An inlined callee's loop has none, since its
/// instructions have the tag of the call.
fn find_most_common_loop(body: &[Value], source: &SourceLoops) -> Option<usize> {
    let mut tags: Vec<usize> = body.iter().filter_map(|it| it.get_line_tag()).collect();
    tags.sort_unstable();
    tags.dedup();
    let mut counts = BTreeMap::new();
    for &tag in &tags {
        *counts.entry(source.instructions[tag].0).or_insert(0) += 1;
    }
    let (index, count) = counts.into_iter().min_by_key(|&(_, count)| Reverse(count))?;
    let has_work = tags.iter().any(|&tag| source.instructions[tag].1.is_some());
    (index > 0 && (count > 1 || has_work)).then_some(index)
}

/// Counts the lanes of the copies of the source loop's work. Optimization can share or remove the
/// instructions of one class, so the class with the most copies decides.
fn compute_replication(body: &[Value], source_index: usize, source: &SourceLoops) -> f64 {
    // A multiply-add becomes two instructions with one tag, so opcodes are counted separately.
    let mut lanes_by_operation: BTreeMap<(usize, u32), u32> = BTreeMap::new();
    for &instruction in body {
        let (Some(tag), Some(opcode)) = (instruction.get_line_tag(), instruction.opcode()) else {
            continue;
        };
        if source.instructions[tag] == (source_index, classify_work(instruction)) {
            let value =
                if opcode == Opcode::LLVMStore { instruction.operand(0) } else { instruction };
            *lanes_by_operation.entry((tag, opcode as u32)).or_default() +=
                value.ty().lane_count().unwrap_or(1);
        }
    }
    let mut lanes_by_tag: BTreeMap<usize, u32> = BTreeMap::new();
    for ((tag, _), lane_count) in lanes_by_operation {
        let max_lane_count = lanes_by_tag.entry(tag).or_default();
        *max_lane_count = lane_count.max(*max_lane_count);
    }
    let mut totals = WorkCounts::default();
    for (tag, lane_count) in lanes_by_tag {
        source.instructions[tag]
            .1
            .inspect(|&class| totals[class as usize] += f64::from(lane_count));
    }
    let ratios = totals.iter().zip(source.loops[source_index].work_counts);
    ratios.map(|(total, count)| (total / count.max(1.0)).round()).fold(1.0, f64::max)
}

/// The bytes by which the address of `access` advances in each iteration: infinite if they are not
/// constant, and `None` if the address is no recurrence of the loop.
fn get_stride(analyses: &Analyses, target: Loop, access: Value) -> Option<f64> {
    let (_, step) = analyses.get_scev(access.access_address()?)?.as_affine(target)?;
    Some(step.as_constant().map_or(f64::INFINITY, |bytes| bytes.unsigned_abs() as f64))
}
