//! Puts inline code before a call. The call remains, for the cases that the code does not handle.

use std::ops::Deref;

use crate::ir::{Block, Builder, Call, IntPredicate, Value};

/// Jump threading lets each path skip the tests of the result that it has already made.
pub const THREADING_CLEANUP: &str = "early-cse<memssa>,instcombine<no-verify-fixpoint>,jump-threading,\
    correlated-propagation,instcombine<no-verify-fixpoint>,simplifycfg";

/// The branch weights of a requirement: it holds, and it fails.
const REQUIREMENT_WEIGHTS: [u32; 2] = [15, 1];

/// A [`Builder`] for the inline code. Every path through that code must end in [`FastPath::finish`]
/// or [`FastPath::fall_back`].
pub struct FastPath {
    builder: Builder,
    call_block: Block,
    /// Where the inline code and the call continue.
    join_block: Block,
    /// The phi that replaces the call's result, unless that is `void`.
    result: Option<Value>,
}

impl FastPath {
    pub fn new(call: Call) -> FastPath {
        let builder = Builder::before(call.0);
        let head = call.0.block();
        let call_block = call.0.split_block();
        let join_block = call.split_after();
        let result = (!call.0.ty().is_void()).then(|| {
            let phi = Builder::at_start(join_block).build_phi(call.0.ty(), &[]);
            call.0.replace_uses_with(phi);
            phi.add_incoming(call.0, call_block);
            phi
        });
        head.terminator().erase();
        builder.position_at_end(head);
        FastPath { builder, call_block, join_block, result }
    }

    /// Makes the call unless `condition`, which is likely, holds.
    pub fn require(&self, condition: Value) {
        let next = self.call_block.insert_block_before();
        let branch = self.build_conditional_branch(condition, next, self.call_block);
        branch.set_branch_weights(REQUIREMENT_WEIGHTS);
        self.position_at_end(next);
    }

    /// Runs the code that `build_case` emits if `condition` holds. That code must end its paths.
    pub fn add_case(&self, condition: Value, build_case: impl FnOnce()) {
        let [case, next] = [(); 2].map(|()| self.call_block.insert_block_before());
        self.build_conditional_branch(condition, case, next);
        self.position_at_end(case);
        build_case();
        self.position_at_end(next);
    }

    /// Skips the call. `value` replaces its result, if it has one.
    pub fn finish(&self, value: Option<Value>) {
        if let Some((phi, value)) = self.result.zip(value) {
            phi.add_incoming(value, self.block());
        }
        self.build_branch(self.join_block);
    }

    pub fn fall_back(&self) {
        self.build_branch(self.call_block);
    }

    pub fn compare_with(&self, predicate: IntPredicate, value: Value, constant: u64) -> Value {
        self.build_compare(predicate, value, value.ty().constant(constant))
    }

    pub fn add_offset(&self, pointer: Value, byte_count: u64) -> Value {
        self.build_byte_offset(pointer, self.integer_type(64).constant(byte_count))
    }

    /// Loads an `unsigned char` as an `int`.
    pub fn load_character(&self, pointer: Value) -> Value {
        let byte = self.build_load(self.integer_type(8), pointer);
        self.build_unsigned_cast(byte, self.integer_type(32))
    }
}

impl Deref for FastPath {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}
