//! Expression trees over the elements that a loop loads, and their construction from the IR.

use super::byte_class::ByteClass;
use super::evolution::Evolution;
use crate::idioms::Mismatch;
use crate::idioms::matcher::Require;
use crate::ir::{Call, IntPredicate, Opcode, Type, Value};

/// Bounds the trees of one fast path, which repeat shared operands.
const MAX_NODE_COUNT: usize = 600;
const MAX_STRIDE: u64 = 32;

/// The elements that one load reads in consecutive iterations.
#[derive(Clone, Copy, PartialEq)]
pub struct Stream {
    pub load: Value,
    /// In bytes. Its magnitude is a power of 2, and at least the element size.
    pub stride: i64,
    /// Whether the expression uses the element of the previous iteration, through a header phi.
    pub is_delayed: bool,
}

#[derive(Clone, PartialEq)]
pub enum Operation {
    Element(Stream),
    Invariant(Value),
    /// An invariant that is truncated. The vector loop runs only if this extension restores it.
    Narrowed(Value, Opcode),
    Binary(Opcode),
    Compare(IntPredicate),
    Cast(Opcode),
    Select,
    /// Whether the operand is one of the constants.
    OneOf(Vec<Value>),
    /// Whether the operand, a byte, is in the class.
    InClass(ByteClass),
    /// The element of a constant at `offset` plus the operands times `scales`.
    TableLookup {
        initializer: Value,
        offset: i64,
        scales: Vec<i64>,
    },
    /// These bits of the operand's entry in glibc's table of character types.
    CharacterType(u16),
}

#[derive(Clone, PartialEq)]
pub struct Expression {
    pub operation: Operation,
    pub operands: Vec<Expression>,
    pub ty: Type,
}

impl Expression {
    pub fn new(operation: Operation, operands: Vec<Expression>, ty: Type) -> Expression {
        Expression { operation, operands, ty }
    }

    pub fn create_invariant(value: Value) -> Expression {
        Expression::new(Operation::Invariant(value), Vec::new(), value.ty())
    }

    pub fn combine(self, opcode: Opcode, other: Expression) -> Expression {
        let ty = self.ty;
        Expression::new(Operation::Binary(opcode), vec![self, other], ty)
    }

    /// The condition that this `i1` equals `outcome`.
    pub fn test_outcome(self, outcome: bool) -> Expression {
        let ones = Expression::create_invariant(self.ty.constant(1));
        if outcome { self } else { self.combine(Opcode::LLVMXor, ones) }
    }

    /// In preorder.
    pub fn list_nodes(&self) -> Vec<&Expression> {
        let (mut nodes, mut pending) = (Vec::new(), vec![self]);
        while let Some(node) = pending.pop() {
            nodes.push(node);
            pending.extend(node.operands.iter().rev());
        }
        nodes
    }

    pub fn as_stream(&self) -> Option<Stream> {
        match self.operation {
            Operation::Element(stream) => Some(stream),
            _ => None,
        }
    }

    pub fn list_streams(&self) -> Vec<Stream> {
        self.list_nodes().into_iter().filter_map(Expression::as_stream).collect()
    }

    pub fn has_lookup(&self) -> bool {
        self.list_nodes().iter().any(|node| {
            matches!(node.operation, Operation::TableLookup { .. } | Operation::CharacterType(_))
        })
    }

    /// The operand and the opcode of a `zext` or a `sext`.
    fn as_extension(&self) -> Option<(&Expression, Opcode)> {
        match self.operation {
            Operation::Cast(opcode @ (Opcode::LLVMZExt | Opcode::LLVMSExt)) => {
                Some((&self.operands[0], opcode))
            }
            _ => None,
        }
    }
}

pub struct ExpressionParser<'a> {
    pub evolution: Evolution<'a>,
    node_count: usize,
}

type ParseResult = Result<Expression, Mismatch>;

impl<'a> ExpressionParser<'a> {
    pub fn new(evolution: Evolution<'a>) -> ExpressionParser<'a> {
        ExpressionParser { evolution, node_count: 0 }
    }

    pub fn count_node(&mut self) -> Result<(), Mismatch> {
        self.node_count += 1;
        (self.node_count <= MAX_NODE_COUNT).or_unrelated()
    }

    /// With `is_delayed`, it describes `value` in the previous iteration.
    pub fn parse_value(&mut self, value: Value, is_delayed: bool) -> ParseResult {
        use Opcode::*;
        let (value, ty) = (self.evolution.resolve_phis(value), value.ty());
        self.count_node()?;
        let is_scalar = ty.is_pointer() || (ty.is_integer() && !ty.is_vector());
        (is_scalar && ty.element_bits() <= 64).or_unrelated()?;
        if let Some(step) = self.evolution.get_step(value) {
            return (step == 0).then(|| Expression::create_invariant(value)).or_unrelated();
        }
        let operation = match value.opcode().or_unrelated()? {
            LLVMPHI => {
                let next = self.evolution.path.find_phi_value(value).filter(|_| !is_delayed);
                let next = next.filter(|&next| self.evolution.get_step(next).is_none());
                return self.parse_value(next.or_unrelated()?, true);
            }
            LLVMLoad => return self.parse_load(value, is_delayed),
            LLVMFreeze => return self.parse_value(value.operand(0), is_delayed),
            LLVMAnd if let Some((index, mask)) = match_character_type(value) => {
                let operands = vec![self.parse_value(index, is_delayed)?];
                return Ok(Expression::new(Operation::CharacterType(mask), operands, ty));
            }
            LLVMICmp => Operation::Compare(value.integer_predicate().or_unrelated()?),
            LLVMSelect => Operation::Select,
            opcode @ (LLVMZExt | LLVMSExt | LLVMTrunc | LLVMPtrToInt) => Operation::Cast(opcode),
            opcode @ (LLVMAdd | LLVMSub | LLVMMul | LLVMAnd | LLVMOr | LLVMXor | LLVMShl
            | LLVMLShr | LLVMAShr) => Operation::Binary(opcode),
            _ => return Err(Mismatch::Unrelated),
        };
        let operands = value.operands().map(|operand| self.parse_value(operand, is_delayed));
        Ok(narrow_operands(Expression::new(operation, operands.collect::<Result<_, _>>()?, ty)))
    }

    fn parse_load(&mut self, load: Value, is_delayed: bool) -> ParseResult {
        let Some(stride) = self.evolution.get_step(load.operand(0)) else {
            return self.parse_lookup(load, is_delayed);
        };
        let (magnitude, size) = (stride.unsigned_abs(), load.access_size());
        (self.evolution.path.always_runs(load.block())
            && matches!(load.ty().element_bits(), 8 | 16 | 32 | 64)
            && magnitude.is_power_of_two()
            && (size..=MAX_STRIDE).contains(&magnitude))
        .or_unrelated()?;
        let stream = Stream { load, stride, is_delayed };
        Ok(Expression::new(Operation::Element(stream), Vec::new(), load.ty()))
    }

    fn parse_lookup(&mut self, load: Value, is_delayed: bool) -> ParseResult {
        let (mut base, mut offset) = (load.operand(0), 0i64);
        let (mut scales, mut indexes) = (Vec::new(), Vec::new());
        while self.evolution.get_step(base).is_none() {
            let terms = base.decompose_address().or_unrelated()?;
            (base, offset) = (terms.base, offset.wrapping_add(terms.offset));
            for (index, scale) in terms.indexes {
                scales.push(scale);
                indexes.push(self.parse_value(index, is_delayed)?);
            }
        }
        let mut streams = indexes.iter().flat_map(Expression::list_streams);
        streams.all(|stream| stream.load.access_size() == 1).or_unrelated()?;
        let (global, base_offset) = self.evolution.target.analyses.strip_constant_offset(base);
        let initializer = (global.get_constant_initializer())
            .or_reject("the condition reads a table that is not a constant of this module")?;
        let offset = offset.wrapping_add(base_offset);
        let operation = Operation::TableLookup { initializer, offset, scales };
        Ok(Expression::new(operation, indexes, load.ty()))
    }
}

/// Matches `(*__ctype_b_loc())[index] & mask`, the expansion of glibc's `isalpha` and its siblings.
fn match_character_type(and: Value) -> Option<(Value, u16)> {
    let get_address = |load: Value| load.is(Opcode::LLVMLoad).then(|| load.operand(0));
    let mask = and.operand(1).as_integer().filter(|_| and.ty().element_bits() == 16)?;
    let terms = get_address(and.operand(0))?.decompose_address()?;
    let [(index, 2)] = terms.indexes[..] else { return None };
    let callee = get_address(terms.base)?.as_call().and_then(Call::builtin_name)?;
    (terms.offset == 0 && callee == b"__ctype_b_loc").then_some((index, mask as u16))
}

/// Undoes C's integer promotions, which would quadruple the width of byte lanes.
fn narrow_operands(node: Expression) -> Expression {
    use IntPredicate::*;
    let Some(index) = node.operands.iter().position(|it| it.as_extension().is_some()) else {
        return node;
    };
    let Some((source, extension)) = node.operands[index].as_extension() else { return node };
    let predicate = match node.operation {
        Operation::Cast(Opcode::LLVMTrunc) if source.ty == node.ty => return source.clone(),
        Operation::Compare(predicate) if !source.ty.is_boolean() => predicate,
        _ => return node,
    };
    let Operation::Invariant(other) = node.operands[1 - index].operation else { return node };
    let predicate = match (extension, predicate) {
        _ if other.is_constant() => return node,
        (Opcode::LLVMZExt, LLVMIntSLT) => LLVMIntULT,
        (Opcode::LLVMZExt, LLVMIntSLE) => LLVMIntULE,
        (Opcode::LLVMZExt, LLVMIntSGT) => LLVMIntUGT,
        (Opcode::LLVMZExt, LLVMIntSGE) => LLVMIntUGE,
        _ => predicate,
    };
    let mut operands = vec![source.clone(); 2];
    operands[1 - index] =
        Expression::new(Operation::Narrowed(other, extension), Vec::new(), source.ty);
    Expression::new(Operation::Compare(predicate), operands, node.ty)
}
