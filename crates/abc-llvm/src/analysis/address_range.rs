//! The addresses that an access can reach in a loop, and run-time checks that ranges are disjoint.

use super::{Loop, Scev, ScevKind};
use crate::ir::{Builder, IntPredicate, Value};

/// With these limits on a count and on a stride's magnitude, no offset overflows in four loops.
const MAX_BACKEDGE_COUNT: u64 = 1 << 32;
const MAX_STRIDE: i64 = 1 << 28;

/// Its expressions are `i64`, and can be expanded before the loop.
#[derive(Clone)]
pub struct AddressRange<'a> {
    pub start: Scev<'a>,
    /// Exclusive.
    pub end: Scev<'a>,
    /// The range is valid only if each expression is at most its unsigned limit.
    limits: Vec<(Scev<'a>, u64)>,
}

impl<'a> AddressRange<'a> {
    /// Covers every execution of the load or store `access` in one run of `target`. The address
    /// must be affine, with strides and maximum trip counts that are invariant in `target`.
    pub fn compute(access: Value, target: Loop<'a>) -> Option<AddressRange<'a>> {
        let address = target.analyses.get_scev(access.access_address()?)?;
        AddressRange::from_address(address, access.access_size(), target)
    }

    pub fn from_address(
        address: Scev<'a>,
        size: u64,
        target: Loop<'a>,
    ) -> Option<AddressRange<'a>> {
        let offset_type = target.analyses.function.module().integer_type(64);
        let position = target.predecessor()?.terminator();
        let is_available =
            |value: &Scev| value.is_invariant(target) && value.can_expand_at(position);
        if address.is_invariant(target) {
            let start = address.cast(offset_type, false).filter(is_available)?;
            let end = start + start.create_constant(size as i64);
            return Some(AddressRange { start, end, limits: Vec::new() });
        }
        let inner = address.recurrence_loop()?;
        let (first, stride) =
            address.as_affine(inner).filter(|(_, stride)| is_available(stride))?;
        let count =
            inner.get_max_backedge_count().filter(|count| count.ty().element_bits() <= 64)?;
        let count = count.cast(offset_type, false).filter(is_available)?;
        let mut range = AddressRange::from_address(first, size, target)?;
        let (extent, zero) = (stride * count, count.create_constant(0));
        match stride.as_constant() {
            Some(0..) => range.end = range.end + extent,
            Some(_) => range.start = range.start + extent,
            None => {
                range.start = range.start + extent.combine(ScevKind::SignedMin, zero);
                range.end = range.end + extent.combine(ScevKind::SignedMax, zero);
            }
        }
        range.limits.push((count, MAX_BACKEDGE_COUNT));
        range.limits.push((stride + stride.create_constant(MAX_STRIDE), 2 * MAX_STRIDE as u64));
        Some(range)
    }

    /// Emits an `i1` before `position` that is true only if the two ranges of each pair are disjoint.
    pub fn build_disjoint_check(
        pairs: &[(&AddressRange, &AddressRange)],
        position: Value,
    ) -> Value {
        let builder = Builder::before(position);
        // A bound may be poison if the loop never runs its access.
        let expand = |value: Scev| builder.build_freeze(value.expand_at(position));
        let is_at_most = |left, right| builder.build_compare(IntPredicate::LLVMIntULE, left, right);
        let mut is_disjoint = builder.integer_type(1).constant(1);
        for &(first, second) in pairs {
            let [(first_start, first_end), (second_start, second_end)] =
                [first, second].map(|range| (expand(range.start), expand(range.end)));
            let is_ordered = builder
                .build_or(is_at_most(first_end, second_start), is_at_most(second_end, first_start));
            let limits = first.limits.iter().chain(&second.limits);
            let conditions = limits
                .map(|&(value, limit)| is_at_most(expand(value), value.ty().constant(limit)))
                .chain([is_at_most(first_start, first_end), is_at_most(second_start, second_end)])
                .chain([is_ordered]);
            is_disjoint = conditions.fold(is_disjoint, |all, one| builder.build_and(all, one));
        }
        is_disjoint
    }
}
