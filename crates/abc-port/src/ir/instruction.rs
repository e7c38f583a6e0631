//! One instruction or debug record.

use super::syntax::{
    get_operand_value, parse_symbol, slice_from, split_list, split_tokens, split_top_level,
};

/// The flags that can appear between an opcode and its first type. The parser drops them.
const INSTRUCTION_FLAGS: [&str; 17] = [
    "nsw", "nuw", "nusw", "exact", "inbounds", "disjoint", "nneg", "samesign", "fast", "contract",
    "reassoc", "nnan", "ninf", "nsz", "arcp", "afn", "volatile",
];

/// The fields are slices of the IR text. One that does not apply is empty.
#[derive(Default)]
pub struct Instruction<'a> {
    /// The SSA value that it defines, such as `%7`.
    pub result: &'a str,
    /// For a debug record, its kind, such as `#dbg_declare`.
    pub opcode: &'a str,
    /// As printed, usually with their types. For a call, its arguments.
    pub operands: Vec<&'a str>,
    /// The callee of a call, such as `@malloc`, or the predicate of a comparison.
    pub callee_or_predicate: &'a str,
    /// Set for calls and casts only.
    pub result_type: &'a str,
    /// The `!dbg` attachment, such as `!12`.
    pub location: &'a str,
}

impl<'a> Instruction<'a> {
    pub(super) fn parse(line: &'a str) -> Instruction<'a> {
        if line.starts_with('#') {
            let opcode = line.split('(').next().unwrap_or_default();
            return Instruction { opcode, operands: split_list(line), ..Instruction::default() };
        }
        let assignment = line.split_once(" = ").filter(|_| line.starts_with('%'));
        let (result, body) = assignment.unwrap_or(("", line));
        let mut operands = split_top_level(body.trim_start_matches("tail "), b',');
        let location = operands.iter().find_map(|operand| operand.strip_prefix("!dbg "));
        operands.retain(|operand| !operand.starts_with('!') && !operand.starts_with("align "));

        // The text before the first comma holds the opcode and flags, as well as the first operand.
        let head = operands[0];
        let mut tokens = split_tokens(head);
        let opcode = tokens.remove(0);
        tokens.retain(|token| !INSTRUCTION_FLAGS.contains(token));
        let callee_index =
            tokens.iter().position(|token| token.starts_with(['@', '%']) && token.ends_with(')'));
        let (mut callee_or_predicate, mut result_type) = ("", "");
        match (opcode, callee_index, &tokens[..]) {
            ("call" | "invoke", Some(index), _) => {
                callee_or_predicate = tokens[index].split('(').next().unwrap_or_default();
                // A variadic call has a parenthesised signature between its result type and callee.
                result_type =
                    tokens[..index].iter().rfind(|token| !token.starts_with('(')).unwrap_or(&"");
                operands = split_list(tokens[index]);
            }
            ("icmp" | "fcmp", _, [predicate, operand_type, ..]) => {
                callee_or_predicate = predicate;
                operands[0] = slice_from(head, operand_type);
            }
            (_, _, [source_type, .., "to", target_type]) => {
                result_type = target_type;
                operands[0] =
                    slice_from(head, source_type).rsplit_once(" to ").unwrap_or_default().0;
            }
            (_, _, [operand_type, ..]) => operands[0] = slice_from(head, operand_type),
            _ => operands.clear(),
        }
        let location = location.unwrap_or_default();
        Instruction { result, opcode, operands, callee_or_predicate, result_type, location }
    }

    pub fn operand_value(&self, index: usize) -> &'a str {
        get_operand_value(self.operands[index])
    }

    /// The symbol of a direct call's callee.
    pub fn callee(&self) -> Option<&'a str> {
        parse_symbol(self.callee_or_predicate)
    }

    pub fn is_debug_record(&self) -> bool {
        self.opcode.starts_with('#')
    }

    pub fn copies_memory(&self) -> bool {
        self.callee_or_predicate.starts_with("@llvm.memcpy")
            || self.callee_or_predicate.starts_with("@llvm.memmove")
    }

    /// A phi's incoming values, each with the label of its predecessor block.
    pub fn incoming_values(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.operands.iter().map(|operand| split_list(get_operand_value(operand)));
        pairs.map(|pair| (pair[0], pair[1]))
    }

    /// The values that it uses: its operands without those that are only a type.
    pub fn input_values(&self) -> Vec<&'a str> {
        let operands = match self.opcode {
            "phi" => return self.incoming_values().map(|(value, _)| value).collect(),
            "load" | "getelementptr" | "alloca" => &self.operands[1..],
            _ => &self.operands[..],
        };
        operands.iter().map(|operand| get_operand_value(operand)).collect()
    }

    /// The targets of a `br` or `switch`, in operand order.
    pub fn successor_labels(&self) -> Vec<&'a str> {
        if !matches!(self.opcode, "br" | "switch") {
            return Vec::new();
        }
        let suffixes = self.operands.iter().flat_map(|operand| operand.split("label ").skip(1));
        suffixes.filter_map(|suffix| suffix.split_whitespace().next()).collect()
    }
}
