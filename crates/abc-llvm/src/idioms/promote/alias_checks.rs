//! Checks at run time that the fast loop's stores do not modify a location, and that its
//! loads do not read one whose stores are deferred.

use super::entry::build_address;
use super::locations::{Location, Promotion, get_written_address};
use super::side_exits::{SideExits, UNLIKELY_WEIGHTS};
use super::write_back::Observer;
use crate::analysis::{AddressRange, Loop};
use crate::ir::{Builder, IntPredicate, Opcode, Value, ValueKind};

/// One range check covers the locations that are at most this far apart. A larger gap may hold a
/// buffer.
const MAX_PADDING_BYTES: i64 = 32;

/// A store or a memory intrinsic that may modify some locations.
pub struct Hazard {
    pub writer: Value,
    /// Bit `i` stands for location `i`.
    location_bits: u32,
}

/// The bytes from `root + start` up to `root + end`.
#[derive(Clone, Copy)]
struct Span {
    root: Value,
    start: i64,
    end: i64,
}

/// The accesses of one block that have the same base address. They are checked before the first.
struct AccessGroup {
    position: Value,
    span: Span,
    /// The length of a memory intrinsic, which replaces that of `span` if it is not constant.
    dynamic_size: Option<Value>,
    location_bits: u32,
}

pub fn list_hazards(promotion: &Promotion, locations: &[Location]) -> Vec<Hazard> {
    let create_hazard = |&writer: &Value| {
        let clobbered = (locations.iter().enumerate())
            .filter(|(_, location)| location.may_be_clobbered_by(writer, promotion.target));
        Hazard { writer, location_bits: clobbered.fold(0, |bits, (index, _)| bits | 1 << index) }
    };
    promotion.writers.iter().map(create_hazard).filter(|it| it.location_bits != 0).collect()
}

pub struct AliasChecker<'a> {
    pub fast_loop: Loop<'a>,
    pub locations: &'a [Location],
}

/// Before `position`, `accessed` must be disjoint from each of `locations`.
struct RangeCheck<'a> {
    position: Value,
    accessed: AddressRange<'a>,
    locations: Vec<AddressRange<'a>>,
}

impl<'a> AliasChecker<'a> {
    /// Returns the locations of `movable_bits` for which all observers have a range check.
    pub fn insert_checks(
        &self,
        hazards: &[Hazard],
        observers: &[Observer],
        mut movable_bits: u32,
        exits: &mut SideExits,
    ) -> u32 {
        let (mut range_checks, mut unbounded_groups) = (Vec::new(), Vec::new());
        let writes = hazards.iter().map(|hazard| (hazard.writer, hazard.location_bits));
        for group in group_accesses(self.fast_loop, writes) {
            match self.plan_range_check(&group, exits) {
                Some(check) => range_checks.push(check),
                None => unbounded_groups.push(group),
            }
        }
        let reads = observers.iter().map(|observer| (observer.load, observer.location_bits));
        let mut read_groups = group_accesses(self.fast_loop, reads);
        for group in read_groups.iter().filter(|it| self.plan_range_check(it, exits).is_none()) {
            movable_bits &= !group.location_bits;
        }
        for group in read_groups.iter_mut().filter(|it| it.location_bits & movable_bits != 0) {
            group.location_bits &= movable_bits;
            range_checks.push(self.plan_range_check(group, exits).expect("it was planned above"));
        }
        insert_range_checks(&range_checks, exits);
        unbounded_groups.iter().for_each(|it| insert_address_check(it, self.locations, exits));
        movable_bits
    }

    /// Covers all executions of `group` in the outermost loop in which their range is known.
    fn plan_range_check(&self, group: &AccessGroup, exits: &SideExits) -> Option<RangeCheck<'a>> {
        let fast_loop = self.fast_loop;
        let innermost = fast_loop.analyses.find_loop(group.position.block())?;
        let scopes = innermost.enclosing_loops().take_while(|it| fast_loop.contains(it.header()));
        let scopes: Vec<_> = scopes.filter(|_| group.dynamic_size.is_none()).collect();
        scopes.into_iter().rev().find_map(|scope| {
            let position = scope.predecessor()?.terminator();
            let is_cheaper =
                !scope.defines(group.span.root) || scope == fast_loop || is_likely_long(scope);
            (is_cheaper && exits.can_exit_at(position)).then_some(())?;
            let accessed = group.span.compute_range(scope)?;
            let spans = group.list_location_spans(self.locations, MAX_PADDING_BYTES).into_iter();
            let locations = spans.map(|span| span.compute_range(scope)).collect::<Option<_>>()?;
            Some(RangeCheck { position, accessed, locations })
        })
    }
}

/// A subloop whose trip count is a recurrence of the data, as in `while (bit_count >= 8)`, usually
/// runs too few iterations to pay for a range check.
fn is_likely_long(inner: Loop) -> bool {
    let is_counter = |phi: Value| {
        let step = inner.analyses.get_scev(phi).and_then(|it| it.as_affine(inner)).map(|it| it.1);
        phi.ty().is_integer()
            && step.and_then(|it| it.as_constant()).is_some_and(|it| it.abs() == 1)
    };
    let count = inner.get_max_backedge_count().zip(inner.parent());
    inner.header().phis().any(is_counter) || count.is_some_and(|(it, outer)| it.is_invariant(outer))
}

/// Expands all checks before it changes the control-flow graph.
fn insert_range_checks(checks: &[RangeCheck], exits: &mut SideExits) {
    let mut conditions: Vec<(Value, Value)> = Vec::new();
    for RangeCheck { position, accessed, locations } in checks {
        let pairs: Vec<_> = locations.iter().map(|location| (accessed, location)).collect();
        let is_disjoint = AddressRange::build_disjoint_check(&pairs, *position);
        match conditions.iter_mut().find(|condition| condition.0 == *position) {
            Some((_, all)) => *all = Builder::before(*position).build_and(*all, is_disjoint),
            None => conditions.push((*position, is_disjoint)),
        }
    }
    for (position, is_disjoint) in conditions {
        exits.exit_if(Builder::before(position).build_not(is_disjoint), position);
    }
}

/// Each of `accesses` has the set of locations that it may alias.
fn group_accesses(
    fast_loop: Loop,
    accesses: impl Iterator<Item = (Value, u32)>,
) -> Vec<AccessGroup> {
    const MAX_OFFSET: i64 = 1 << 20;
    let mut groups: Vec<AccessGroup> = Vec::new();
    for (access, location_bits) in accesses {
        let address =
            access.access_address().or(get_written_address(access)).expect("it has an address");
        let (root, start) = Some(fast_loop.analyses.strip_constant_offset(address))
            .filter(|it| it.0.ty() == address.ty() && (-MAX_OFFSET..MAX_OFFSET).contains(&it.1))
            .unwrap_or((address, 0));
        let size = match access.as_call() {
            Some(_) => access.operand(2).as_integer().filter(|it| (0..MAX_OFFSET).contains(it)),
            None => Some(access.access_size() as i64),
        };
        let span = Span { root, start, end: start + size.unwrap_or(0) };
        let dynamic_size = size.is_none().then(|| access.operand(2));
        let is_adjacent = |group: &&mut AccessGroup| {
            group.position.block() == access.block()
                && group.dynamic_size.or(dynamic_size).is_none()
                && group.span.is_near(span, MAX_PADDING_BYTES)
        };
        // Fields of an invariant root can surround a location, so they keep their exact spans.
        match groups.iter_mut().find(is_adjacent).filter(|_| fast_loop.defines(root)) {
            Some(group) => {
                group.span.include(span);
                group.location_bits |= location_bits;
            }
            None => {
                groups.push(AccessGroup { position: access, span, dynamic_size, location_bits })
            }
        }
    }
    groups
}

impl Span {
    fn is_near(self, other: Span, max_gap: i64) -> bool {
        self.root == other.root
            && other.start <= self.end.saturating_add(max_gap)
            && self.start <= other.end.saturating_add(max_gap)
    }

    fn include(&mut self, other: Span) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
    }

    fn compute_range<'a>(self, scope: Loop<'a>) -> Option<AddressRange<'a>> {
        let root = scope.analyses.get_scev(self.root)?;
        let size = (self.end - self.start) as u64;
        AddressRange::from_address(root + root.create_constant(self.start), size, scope)
    }

    /// The first address and the size, as integers.
    fn build_extent(self, builder: &Builder) -> (Value, Value) {
        let integer = builder.integer_type(64);
        let start = build_address(builder, self.root, self.start);
        let start = builder.build_cast(Opcode::LLVMPtrToInt, start, integer);
        (start, integer.signed_constant(self.end - self.start))
    }
}

impl AccessGroup {
    /// Covers the locations that the group may alias. Gaps of up to `max_gap` bytes are included.
    fn list_location_spans(&self, locations: &[Location], max_gap: i64) -> Vec<Span> {
        let mut clobbered: Vec<_> = (locations.iter().enumerate())
            .filter(|(index, _)| self.location_bits >> index & 1 == 1)
            .map(|(_, it)| Span { root: it.root, start: it.offset, end: it.end() })
            .collect();
        clobbered.sort_by_key(|span| span.start);
        let mut spans: Vec<Span> = Vec::new();
        for next in clobbered {
            // The gaps of an object that the group accesses hold what it accesses.
            let is_same_object =
                next.root.underlying_object() == self.span.root.underlying_object();
            let max_gap = if is_same_object { 0 } else { max_gap };
            match spans.iter_mut().find(|span| span.is_near(next, max_gap)) {
                Some(span) => span.include(next),
                None => spans.push(next),
            }
        }
        spans
    }
}

/// Checks each execution of the group: first against one span for each root and one for all
/// globals, and only if that overlaps, against the exact locations.
fn insert_address_check(group: &AccessGroup, locations: &[Location], exits: &mut SideExits) {
    let position = group.position;
    let builder = Builder::before(position);
    let (start, constant_size) = group.span.build_extent(&builder);
    // A memory intrinsic of length 0 may have a poison address.
    let written = group.dynamic_size.map_or((start, constant_size), |size| {
        (builder.build_freeze(start), builder.build_unsigned_cast(size, start.ty()))
    });
    let exact_spans = group.list_location_spans(locations, 0);
    let hulls = build_hulls(&builder, &group.list_location_spans(locations, i64::MAX));
    let may_overlap = build_overlap_check(&builder, written, &hulls);
    if exact_spans.len() == 1 {
        return exits.exit_if(may_overlap, position);
    }
    let head = position.block();
    let tail = position.split_block();
    let exact_check = tail.insert_block_before();
    let builder = head.remove_terminator();
    let branch = builder.build_conditional_branch(may_overlap, exact_check, tail);
    branch.set_branch_weights(UNLIKELY_WEIGHTS);
    builder.position_at_end(exact_check);
    let extents: Vec<_> = exact_spans.iter().map(|span| span.build_extent(&builder)).collect();
    let overlaps = build_overlap_check(&builder, written, &extents);
    exits.end_with_exit(&builder, overlaps, position);
}

/// The extents of `spans`, with those of all globals merged into one.
fn build_hulls(builder: &Builder, spans: &[Span]) -> Vec<(Value, Value)> {
    let (globals, others): (Vec<Span>, Vec<Span>) =
        spans.iter().partition(|span| span.root.kind() == ValueKind::LLVMGlobalVariableValueKind);
    let build_extremum =
        |name, left: Value, right| builder.build_intrinsic(name, &[left.ty()], &[left, right]);
    let bounds = (globals.iter().map(|span| span.build_extent(builder)))
        .map(|(start, size)| (start, builder.build_add(start, size)))
        .reduce(|(start, end), (next_start, next_end)| {
            (
                build_extremum("llvm.umin", start, next_start),
                build_extremum("llvm.umax", end, next_end),
            )
        });
    let global_hull = bounds.map(|(start, end)| (start, builder.build_sub(end, start)));
    others.iter().map(|span| span.build_extent(builder)).chain(global_hull).collect()
}

/// `written` overlaps an extent if its last byte is less than both sizes minus 1 past the start.
fn build_overlap_check(
    builder: &Builder,
    (written_start, written_size): (Value, Value),
    extents: &[(Value, Value)],
) -> Value {
    let last_offset = builder.build_sub(written_size, written_size.ty().constant(1));
    let checks = extents.iter().map(|&(start, size)| {
        let distance = builder.build_sub(written_start, builder.build_sub(start, last_offset));
        builder.build_compare(
            IntPredicate::LLVMIntULT,
            distance,
            builder.build_add(size, last_offset),
        )
    });
    checks.reduce(|any, one| builder.build_or(any, one)).expect("a hazard has a location")
}
