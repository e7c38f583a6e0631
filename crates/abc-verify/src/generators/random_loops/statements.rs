//! Generates loops, branches and assignments.

use rand::RngExt;

use super::{FunctionGenerator, InductionVariable, LoopProgramKind, ScalarType};

const MAX_LOOP_DEPTH: usize = 3;
const MAX_BLOCK_DEPTH: usize = 3;

impl FunctionGenerator<'_> {
    fn generate_block(&mut self) -> String {
        self.depth += 1;
        let count = self.choose(&[1, 1, 1, 2, 2, 3]).min(self.remaining_assignments.max(1));
        let text = (0..count).map(|_| self.generate_statement()).collect();
        self.depth -= 1;
        text
    }

    pub fn generate_statement(&mut self) -> String {
        let may_nest = self.depth < MAX_BLOCK_DEPTH && self.remaining_assignments > 0;
        let may_loop = may_nest
            && self.induction_variables.len() < if self.is_helper { 1 } else { MAX_LOOP_DEPTH - 1 }
            && self.induction_variables.iter().all(|variable| variable.has_short_range);
        match self.rng.random_range(0..20) {
            0..2 if may_loop => self.generate_loop_nest(),
            _ if self.is_affine => self.generate_assignment(),
            2..5 if may_nest => self.generate_branch(),
            5 if !self.induction_variables.is_empty() => {
                let jump = self.choose(&[("break;", "exit"), ("continue;", "cycle")]);
                format!(
                    "if ({}) {}\n",
                    self.generate_condition(1),
                    if self.is_c() { jump.0 } else { jump.1 }
                )
            }
            6 if may_nest && self.kind == LoopProgramKind::Integers => {
                let value = self.generate_expression(ScalarType::Unsigned, 1);
                let generate_case = |label| {
                    format!(
                        "case {label}: {{\n{}}} {}\n",
                        self.generate_assignment(),
                        self.choose(&["break;", "break;", ""])
                    )
                };
                format!(
                    "switch ({value} % 7) {{\n{}}}\n",
                    (0..5).map(generate_case).collect::<String>()
                )
            }
            _ => self.generate_assignment(),
        }
    }

    pub fn generate_loop_nest(&mut self) -> String {
        let loop_count =
            if self.is_affine { self.choose(&[1, 2, 2, 2, 3]) } else { self.choose(&[1, 1, 1, 2]) };
        let max_loop_count =
            if self.is_helper { 1 } else { MAX_LOOP_DEPTH - self.induction_variables.len() };
        self.generate_loops(loop_count.min(max_loop_count))
    }

    fn generate_loops(&mut self, loop_count: usize) -> String {
        if loop_count == 0 {
            return self.generate_block();
        }
        let name = ['i', 'j', 'k'][self.induction_variables.len()];
        let outer_variable =
            self.induction_variables.last().map(|variable| variable.name.to_string());
        let end = match self.rng.random_range(0..10) {
            _ if self.is_helper => self.choose(&["2", "3", "5"]).to_owned(),
            _ if loop_count == MAX_LOOP_DEPTH || name == 'k' && self.random_bool(0.5) => {
                self.choose(&["m", "3", "4"]).to_owned()
            }
            0..3 if loop_count == 1 && outer_variable.is_none() => {
                self.choose(&["n * m", "n * m", "256", "333"]).to_owned()
            }
            0 => outer_variable.clone().unwrap_or("n".to_owned()),
            1..4 if outer_variable.is_none() && loop_count > 1 => {
                self.choose(&["2", "3", "64", "69"]).to_owned()
            }
            1..4 => self.choose(&["2", "3", "4", "7", "8", "16", "69"]).to_owned(),
            _ => self.choose(&["n", "n", "n", "m", "n + 1"]).to_owned(),
        };
        let start =
            self.choose(&["0", "0", "0", "0", "1", "2", outer_variable.as_deref().unwrap_or("0")]);
        let step = self.choose(&[1, 1, 1, 1, 1, 1, 2, 3, -1]);
        let narrow_type = if self.is_affine { "int" } else { "short" };
        let index_type =
            self.choose(&["int", "int", "int", "long", "unsigned", "unsigned long", narrow_type]);
        self.induction_variables.push(InductionVariable {
            name,
            has_short_range: !["n * m", "256", "333"].contains(&end.as_str()),
        });
        let body = self.generate_loops(loop_count - 1);
        self.induction_variables.pop();
        match (self.is_c(), step) {
            (true, -1) => {
                format!("for ({index_type} {name} = {end}; {name}-- > {start};) {{\n{body}}}\n")
            }
            (true, _) => format!(
                "for ({index_type} {name} = {start}; {name} < {end}; {name} += {step}) {{\n{body}}}\n"
            ),
            (false, -1) => format!("do {name} = {end} - 1, {start}, -1\n{body}end do\n"),
            (false, _) => format!("do {name} = {start}, {end} - 1, {step}\n{body}end do\n"),
        }
    }

    fn generate_branch(&mut self) -> String {
        let (condition, then_block) = (self.generate_condition(2), self.generate_block());
        let else_block = if self.random_bool(0.4) { self.generate_block() } else { String::new() };
        if self.is_c() {
            format!("if ({condition}) {{\n{then_block}}} else {{\n{else_block}}}\n")
        } else {
            format!("if ({condition}) then\n{then_block}else\n{else_block}end if\n")
        }
    }

    fn generate_assignment(&mut self) -> String {
        self.remaining_assignments = self.remaining_assignments.saturating_sub(1);
        let ty = self.choose_type();
        let is_scalar = self.is_helper || self.random_bool(if self.is_affine { 0.1 } else { 0.35 });
        let target =
            if is_scalar { ty.variable_name().to_owned() } else { self.generate_element(ty) };
        let depth = self.choose(&[1, 1, 2, 2, 3]);
        let term = self.generate_expression(ty, depth);
        let old_value = if ty.is_real() { target.clone() } else { self.format_cast(ty, &target) };
        let value = match self.rng.random_range(0..10) {
            0..4 => format!("{old_value} + {term}"),
            4 => {
                let comparison = self.choose(&["<", ">"]);
                self.format_select(&format!("{term} {comparison} {old_value}"), &term, &old_value)
            }
            5 if ty.is_real() => {
                format!("{old_value} * {} + {term}", self.format_literal(ty, "0.3"))
            }
            5 => format!("{old_value} {} {term}", self.choose(&["^", "|", "&", "* 33 +", "-"])),
            _ if is_scalar && self.random_bool(0.7) => format!("{old_value} - {term}"),
            _ => term,
        };
        format!("{target} = {value}{}\n", if self.is_c() { ";" } else { "" })
    }
}
