//! Shows that the loop's writes do not change the elements that a strip has read ahead.

use crate::analysis::{AddressRange, Loop, Scev};
use crate::idioms::strip_mining::operands::{Stream, is_square_root_call};
use crate::idioms::strip_mining::read_ahead::{Clobber, ConflictRange};
use crate::ir::{Builder, Opcode, Value};

/// A condition that is checked before the loop.
#[derive(Clone)]
pub enum AliasCheck<'a> {
    /// The constant distance between a store and a load is outside the range. This accepts an
    /// update in place.
    Distance(Scev<'a>, ConflictRange),
    Disjoint(AddressRange<'a>, AddressRange<'a>),
}

#[derive(Clone, Default)]
pub struct Checks<'a> {
    pub before_loop: Vec<AliasCheck<'a>>,
    /// The stores with irregular addresses. A conflict ends the strip.
    pub in_loop: Vec<Clobber>,
}

pub struct Dependences<'a> {
    target: Loop<'a>,
    lane_count: u32,
    /// Whether the slice may run on elements that a store changes later.
    allows_stale_lanes: bool,
    /// The instructions that access memory, in program order.
    accesses: Vec<Value>,
}

impl<'a> Dependences<'a> {
    pub fn new(target: Loop<'a>, lane_count: u32, allows_stale_lanes: bool) -> Dependences<'a> {
        let is_access = |value: &Value| value.is(Opcode::LLVMLoad) || value.effects().may_write;
        Dependences {
            target,
            lane_count,
            allows_stale_lanes,
            accesses: target.instructions().filter(is_access).collect(),
        }
    }

    /// `None` if `load` cannot run ahead. `stream` describes it if it is varying.
    pub fn list_checks(&self, load: Value, stream: Option<Stream<'a>>) -> Option<Checks<'a>> {
        let (target, mut checks, mut follows_load) = (self.target, Checks::default(), false);
        for &writer in &self.accesses {
            follows_load |= writer == load;
            // `errno` is not an element of an array.
            if writer.is(Opcode::LLVMLoad)
                || (stream.is_some() && is_square_root_call(target.analyses, writer))
                || !target.analyses.get_mod_ref(writer, load, Some(target)).may_write
            {
                continue;
            }
            let Some((distance, stride)) = stream.and_then(|it| self.find_distance(writer, it))
            else {
                let ranges =
                    AddressRange::compute(writer, target).zip(AddressRange::compute(load, target));
                let is_comparable = self.allows_stale_lanes
                    && follows_load
                    && stream.is_some()
                    && writer.is(Opcode::LLVMStore);
                match ranges {
                    Some((written, read)) => {
                        checks.before_loop.push(AliasCheck::Disjoint(written, read))
                    }
                    None if is_comparable => {
                        checks.in_loop.push(Clobber { writer, loads: Some(vec![load]) })
                    }
                    None => return None,
                }
                continue;
            };
            let range =
                ConflictRange::new(writer, load, stride, follows_load.into()..self.lane_count);
            match distance.as_constant() {
                Some(distance) => (!range.contains(distance)).then_some(())?,
                None => checks.before_loop.push(AliasCheck::Distance(distance, range)),
            }
        }
        Some(checks)
    }

    /// The distance from the stream's element to the address of `store`, and their common stride.
    fn find_distance(&self, store: Value, stream: Stream<'a>) -> Option<(Scev<'a>, i64)> {
        let (target, analyses) = (self.target, self.target.analyses);
        let (start, step) = analyses.get_scev(store.access_address()?)?.as_affine(target)?;
        let has_same_stride = match stream.symbolic_stride {
            Some(stride) => step == stride,
            None => step.as_constant() == Some(stream.stride),
        };
        let ty = analyses.function.module().integer_type(64);
        let distance = start.cast(ty, false)? - stream.start.cast(ty, false)?;
        (has_same_stride && distance.can_expand_at(target.predecessor()?.terminator()))
            .then_some((distance, stream.stride))
    }
}

impl AliasCheck<'_> {
    /// Emits an `i1` before `position` that is true if the check passes.
    pub fn build(&self, position: Value) -> Value {
        match self {
            AliasCheck::Disjoint(written, read) => {
                AddressRange::build_disjoint_check(&[(written, read)], position)
            }
            AliasCheck::Distance(distance, range) => {
                let (distance, builder) = (distance.expand_at(position), Builder::before(position));
                builder.build_not(range.build_test(&builder, distance))
            }
        }
    }
}
