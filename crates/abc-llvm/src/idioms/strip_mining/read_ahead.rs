//! Tests whether a store changes an element that vector code has read ahead.

use std::ops::Range;

use super::rewrite::{StripRewriter, create_variable};
use crate::ir::{BlockCopies, Builder, IntPredicate, Opcode, Value};

/// The distances, in bytes from the current iteration's element, at which a store conflicts.
#[derive(Clone)]
pub struct ConflictRange(Range<i64>);

impl ConflictRange {
    /// `iterations` numbers those whose element `load` has read ahead. The current one is 0.
    pub fn new(store: Value, load: Value, stride: i64, iterations: Range<u32>) -> ConflictRange {
        let [first, last] = [iterations.start, iterations.end - 1].map(|it| i64::from(it) * stride);
        let start = first.min(last) - store.access_size() as i64 + 1;
        ConflictRange(start..first.max(last) + load.access_size() as i64)
    }

    pub fn contains(&self, distance: i64) -> bool {
        self.0.contains(&distance)
    }

    /// Emits [`ConflictRange::contains`] for an `i64`.
    pub fn build_test(&self, builder: &Builder, distance: Value) -> Value {
        let offset = builder.build_sub(distance, distance.ty().signed_constant(self.0.start));
        let length = distance.ty().signed_constant(self.0.end - self.0.start);
        builder.build_compare(IntPredicate::LLVMIntULT, builder.build_freeze(offset), length)
    }
}

/// An instruction that may write what the vector code has read.
#[derive(Clone)]
pub struct Clobber {
    pub writer: Value,
    /// The varying loads to compare its address with. If `None`, it always conflicts.
    pub loads: Option<Vec<Value>>,
}

impl StripRewriter<'_> {
    /// Emits an `i1` that is true if one of `clobbers` had a conflict in `copies`. That is the
    /// copy of the iteration with the number `iteration`.
    pub fn build_conflict_test(
        &self,
        builder: &Builder,
        copies: &BlockCopies,
        clobbers: &[Clobber],
        iteration: Value,
    ) -> Value {
        let (boolean, header) = (builder.integer_type(1), copies.map_block(self.header));
        let is_stale =
            create_variable(&Builder::before(header.first_non_phi()), boolean.constant(0));
        clobbers.iter().for_each(|it| self.detect_conflict(copies, it, iteration, is_stale));
        builder.build_load(boolean, is_stale)
    }

    /// Makes the copy of `clobber` set the variable `is_stale` if it has a conflict.
    fn detect_conflict(
        &self,
        copies: &BlockCopies,
        clobber: &Clobber,
        iteration: Value,
        is_stale: Value,
    ) {
        let writer = copies.map_value(clobber.writer);
        let builder = Builder::before(writer);
        let boolean = builder.integer_type(1);
        let Some(loads) = &clobber.loads else {
            builder.build_store(boolean.constant(1), is_stale);
            return;
        };
        let build_integer =
            |address| builder.build_cast(Opcode::LLVMPtrToInt, address, iteration.ty());
        let has_conflict =
            loads.iter().fold(builder.build_load(boolean, is_stale), |any, &load| {
                let element = self.build_stream_address(&builder, load, iteration);
                let distance =
                    builder.build_sub(build_integer(writer.operand(1)), build_integer(element));
                let (_, stride) = self.loop_values.streams[&load];
                let range = ConflictRange::new(writer, load, stride, 1..self.plan.lane_count);
                builder.build_or(any, range.build_test(&builder, distance))
            });
        builder.build_store(has_conflict, is_stale);
    }
}
