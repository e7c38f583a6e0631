//! Generates expressions. Integers are unsigned, so overflow is defined, and every subscript stays
//! below 5,400.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{CONSTANTS, FunctionGenerator, HELPER_COUNT, LoopProgramKind, ScalarType};

/// In a pattern, `A`, `B` and `C` are operands, `T` is the type, and `F` is libm's suffix for it.
#[rustfmt::skip]
const INTEGER_PATTERNS: &[&str] = &[
    "(A + B)", "(A + B)", "(A - B)", "(A * B)", "(A * B + C)", "(A ^ B)", "(A & B)", "(A | B)", "(~A)",
    "(A >> 3)", "(A << 5)", "(A >> (B & 15))", "(A / 7)", "(A % 10)", "(A / (B | 1))", "(T)((int)A >> 2)",
    "(T)((int)A / 3)", "(T)(signed char)A", "(T)(unsigned short)A", "(T)__builtin_popcountl(A)",
    "(T)__builtin_ctzl(A | 256)", "(T)__builtin_clzl(A | 1)", "(T)__builtin_rotateleft32(A, B)",
    "(T)__builtin_bswap32(A)", "(T)__builtin_abs((unsigned char)A - (unsigned char)B)",
    "(T)((unsigned long)(unsigned)A * (unsigned)B >> 32)", "(T)((short)A * (short)B)",
];
/// Each pattern is given in C and in Fortran.
#[rustfmt::skip]
const REAL_PATTERNS: &[[&str; 2]] = &[
    ["(A + B)"; 2], ["(A + B)"; 2], ["(A + B)"; 2], ["(A - B)"; 2], ["(A - B)"; 2], ["(A * B)"; 2], ["(A * B)"; 2],
    ["(A * B + C)"; 2], ["(A * B + C)"; 2], ["(A - B * C)"; 2], ["(A / 3)"; 2], ["(-A)"; 2],
    ["__builtin_fabsF(A)", "abs(A)"],
];
const RARE_REAL_PATTERNS: &[[&str; 2]] = &[
    ["(A / (__builtin_fabsF(B) + 1))", "(A / (abs(B) + 1))"],
    ["__builtin_sqrtF(__builtin_fabsF(A))", "sqrt(abs(A))"],
    ["__builtin_truncF(A)", "aint(A)"],
    ["__builtin_roundF(A)", "anint(A)"],
    ["__builtin_floorF(A)", "dim(A, B)"],
    ["__builtin_rintF(A)", "(A**2)"],
    ["__builtin_fmaF(A, B, C)", "(A * B + C)"],
];
const LIBM_PATTERNS: &[[&str; 2]] = &[
    ["__builtin_sinF(A)", "sin(A)"],
    ["__builtin_cosF(A)", "cos(A)"],
    ["__builtin_expF(-__builtin_fabsF(A))", "exp(-abs(A))"],
    ["__builtin_logF(__builtin_fabsF(A) + 1)", "log(abs(A) + 1)"],
    ["__builtin_powF(__builtin_fabsF(A), B)", "(abs(A)**B)"],
    ["__builtin_powiF(A, 5)", "(A**5)"],
    ["__builtin_atanF(A)", "atan(A)"],
    ["__builtin_fminF(A, B)", "min(A, B)"],
    ["__builtin_fmodF(A, 3)", "max(A, B)"],
];

impl ScalarType {
    pub fn is_real(self) -> bool {
        matches!(self, ScalarType::Double | ScalarType::Float)
    }

    pub fn variable_name(self) -> &'static str {
        ["s", "r", "u", "v"][self as usize]
    }

    fn c_name(self) -> &'static str {
        ["double", "float", "unsigned", "unsigned long"][self as usize]
    }
}

impl FunctionGenerator<'_> {
    pub fn choose_type(&mut self) -> ScalarType {
        match (self.random_bool(0.85), self.kind) {
            (true, _) => self.default_type,
            (_, LoopProgramKind::Integers) => {
                self.choose(&[ScalarType::Unsigned, ScalarType::UnsignedLong])
            }
            _ => self.choose(&[ScalarType::Double, ScalarType::Float]),
        }
    }

    pub fn generate_expression(&mut self, ty: ScalarType, depth: u32) -> String {
        if depth == 0 || self.random_bool(0.1) {
            return self.generate_leaf(ty);
        }
        let language_index = usize::from(!self.is_c());
        let pattern = match self.rng.random_range(0..20) {
            0..2 if !self.is_affine => {
                let (condition, if_true) =
                    (self.generate_condition(depth - 1), self.generate_expression(ty, depth - 1));
                let if_false = self.generate_expression(ty, depth - 1);
                return self.format_select(&condition, &if_true, &if_false);
            }
            2..4 if self.calls_helpers => return self.generate_helper_call(ty),
            4 => {
                let operand_type = self.choose_type();
                let value = self.generate_expression(operand_type, depth - 1);
                return self.format_cast(ty, &value);
            }
            _ if !ty.is_real() => self.choose(INTEGER_PATTERNS),
            5..10 if self.calls_library => self.choose(LIBM_PATTERNS)[language_index],
            10 if !self.is_affine => self.choose(RARE_REAL_PATTERNS)[language_index],
            _ => self.choose(REAL_PATTERNS)[language_index],
        };
        let expand_character = |character: char| match character {
            'A'..='C' => self.generate_expression(ty, depth - 1),
            'T' => ty.c_name().to_owned(),
            'F' => if ty == ScalarType::Float { "f" } else { "" }.to_owned(),
            _ => character.to_string(),
        };
        pattern.chars().map(expand_character).collect()
    }

    fn generate_leaf(&mut self, ty: ScalarType) -> String {
        if self.random_bool(self.constant_probability) {
            return self.generate_constant(ty);
        }
        match self.rng.random_range(0..12) {
            0 if !self.induction_variables.is_empty() => {
                let variable = self.choose_induction_variable(false);
                self.format_cast(ty, &variable)
            }
            1 if !self.is_affine => ty.variable_name().to_owned(),
            _ if self.is_helper => {
                let variable_type = self.choose_type();
                self.format_cast(ty, variable_type.variable_name())
            }
            2 if self.kind == LoopProgramKind::Floats => {
                let integer_type = self.choose(&[ScalarType::Unsigned, ScalarType::UnsignedLong]);
                let element = self.generate_element(integer_type);
                format!("({} / 0x1p20f)", self.format_cast(ty, &element))
            }
            _ => {
                let element = self.generate_element(ty);
                if ty.is_real() { element } else { self.format_cast(ty, &element) }
            }
        }
    }

    fn generate_constant(&mut self, ty: ScalarType) -> String {
        if !ty.is_real() {
            let number = self.choose(&[
                "0",
                "1",
                "2",
                "3",
                "127",
                "255",
                "65535",
                "0x80000000",
                "2654435761",
            ]);
            return self.format_cast(ty, number);
        }
        if self.induction_variables.is_empty() || self.is_affine || self.random_bool(0.7) {
            let number = self.choose(&CONSTANTS);
            return self.format_literal(ty, number);
        }
        let variable = self.choose_induction_variable(false);
        let entry = if self.is_c() {
            format!("table[{variable} & 7]")
        } else {
            format!("table(iand({variable}, 7))")
        };
        self.format_cast(ty, &entry)
    }

    pub fn format_literal(&self, ty: ScalarType, number: &str) -> String {
        match (ty, self.is_c()) {
            (ScalarType::Float, true) => format!("{number}f"),
            (ScalarType::Double, false) => format!("{number}d0"),
            _ => number.to_owned(),
        }
    }

    pub fn format_cast(&self, ty: ScalarType, value: &str) -> String {
        match self.is_c() {
            true => format!("(({}){value})", ty.c_name()),
            false => format!("real({value}, {})", if ty == ScalarType::Float { 4 } else { 8 }),
        }
    }

    pub fn format_select(&self, condition: &str, if_true: &str, if_false: &str) -> String {
        match self.is_c() {
            true => format!("({condition} ? {if_true} : {if_false})"),
            false => format!("merge({if_true}, {if_false}, {condition})"),
        }
    }

    pub fn generate_condition(&mut self, depth: u32) -> String {
        if depth > 0 && self.random_bool(0.2) {
            let connective =
                self.choose(&[["&&", ".and."], ["||", ".or."]])[usize::from(!self.is_c())];
            return format!(
                "({} {connective} {})",
                self.generate_condition(depth - 1),
                self.generate_condition(depth - 1)
            );
        }
        let comparison = self.choose(&["<", "<", ">", ">", "<=", ">=", "=="]);
        if !self.is_helper && self.random_bool(0.3) {
            let left = if self.random_bool(0.5) {
                self.choose_induction_variable(false)
            } else {
                "m".to_owned()
            };
            return format!("{left} {comparison} {}", self.choose(&["n", "3", "4", "20"]));
        }
        let ty = self.choose_type();
        let signed_cast = if !ty.is_real() && self.random_bool(0.4) { "(int)" } else { "" };
        format!(
            "{signed_cast}{} {comparison} {signed_cast}{}",
            self.generate_expression(ty, depth.min(1)),
            self.generate_leaf(ty)
        )
    }

    fn generate_helper_call(&mut self, ty: ScalarType) -> String {
        let types =
            [ScalarType::Double, ScalarType::Float, ScalarType::Unsigned, ScalarType::UnsignedLong];
        let types = &types[..if self.is_c() { 4 } else { 2 }];
        let is_constant = self.random_bool(self.constant_probability);
        let generate_argument = |&ty: &ScalarType| match self.kind {
            LoopProgramKind::Integers if ty.is_real() => "0".to_owned(),
            LoopProgramKind::Floats if !ty.is_real() => "0".to_owned(),
            _ if is_constant => self.generate_constant(ty),
            _ => self.generate_leaf(ty),
        };
        let arguments = types.iter().map(generate_argument).collect::<Vec<_>>().join(", ");
        let call = format!("helper{}({arguments})", self.rng.random_range(0..HELPER_COUNT));
        self.format_cast(ty, &call)
    }

    /// Prefers the innermost variable, and returns `m` if there is none. With `needs_short_range`,
    /// the value is small enough to be a row index.
    fn choose_induction_variable(&mut self, needs_short_range: bool) -> String {
        let candidates = self
            .induction_variables
            .iter()
            .filter(|variable| variable.has_short_range || !needs_short_range);
        let mut names: Vec<char> = candidates.map(|variable| variable.name).collect();
        names.extend(names.last().copied().filter(|_| !self.is_affine));
        names.choose(self.rng).unwrap_or(&'m').to_string()
    }

    pub fn generate_element(&mut self, ty: ScalarType) -> String {
        let arrays_by_type =
            [&["d", "e"][..], &["f", "g"], &["w", "x", "w", "x", "b", "h"], &["q", "q", "x"]];
        let array = self.choose(arrays_by_type[ty as usize]);
        let (column, row) =
            (self.choose_induction_variable(false), self.choose_induction_variable(true));
        let subscript = match self.rng.random_range(0..16) {
            _ if self.is_affine && self.induction_variables.len() > 1 && self.random_bool(0.8) => {
                format!("{row} * 72 + {column}")
            }
            0 if !self.is_affine && self.is_c() => format!("(x[{column}] & 63)"),
            1 if !self.is_affine => format!("{row} * n + {column}"),
            2 => format!("{column} * {}", self.choose(&[2, 3, 4])),
            3 => format!("640 - {column}"),
            4 => self.choose(&["0", "5", "m"]).to_owned(),
            _ => column,
        };
        let offset = self.choose(&["", "", "", "", "", " + 1", " + 2", " + 8", " + 72"]);
        if self.is_c() {
            format!("{array}[{subscript}{offset}]")
        } else {
            format!("{array}({subscript}{offset})")
        }
    }
}
