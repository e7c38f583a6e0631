//! Supports Fortran 90's inquiry functions EPSILON, HUGE and TINY, which f2c does not know.
//!
//! Each is renamed to a generic intrinsic that the file does not use, so that f2c gives the call
//! its argument's type. In the C output, that function is then renamed to a macro of `abc_f2c.h`.

use anyhow::Result;
use regex::bytes::{Captures, Regex};

const INQUIRY_FUNCTIONS: [&str; 3] = ["epsilon", "huge", "tiny"];
/// No placeholder is longer than an inquiry function's name, since columns are significant in fixed
/// form.
const PLACEHOLDERS: [&str; 6] = ["cosh", "sinh", "tanh", "acos", "asin", "tan"];

/// A source in which the inquiry functions are replaced by placeholders.
pub struct InquirySubstitution {
    pub source: Vec<u8>,
    /// Each inquiry function, with its placeholder.
    replacements: Vec<(&'static str, &'static str)>,
}

#[derive(Debug, thiserror::Error)]
#[error("f2c does not support {0} where it is also the name of a variable")]
pub struct InquiryNameConflict(String);

impl InquirySubstitution {
    /// A name is not replaced if `is_routine` returns true for it.
    pub fn new(source: &[u8], is_routine: impl Fn(&str) -> bool) -> Result<Self> {
        let normalized: String =
            String::from_utf8_lossy(source).to_lowercase().split_whitespace().collect();
        let unused_placeholders =
            PLACEHOLDERS.into_iter().filter(|name| !normalized.contains(name));
        let replacements: Vec<_> = INQUIRY_FUNCTIONS
            .into_iter()
            .filter(|name| normalized.contains(&format!("{name}(")) && !is_routine(name))
            .zip(unused_placeholders)
            .collect();
        // Comments and strings match as single tokens, so that names inside them are not replaced.
        let token_pattern = Regex::new(r#"(?m-u)^[Cc*].*|!.*|'[^'\n]*'|"[^"\n]*"|\w+"#)?;
        let source = token_pattern.replace_all(source, |captures: &Captures| {
            let token = &captures[0];
            match replacements.iter().find(|(name, _)| token.eq_ignore_ascii_case(name.as_bytes()))
            {
                Some((name, placeholder)) => format!("{placeholder:>0$}", name.len()).into_bytes(),
                None => token.to_vec(),
            }
        });
        Ok(InquirySubstitution { source: source.into_owned(), replacements })
    }

    /// Replaces the placeholders in the translated C with macros.
    pub fn restore(&self, mut c_source: String) -> Result<String, InquiryNameConflict> {
        for (name, placeholder) in &self.replacements {
            let name = name.to_uppercase();
            let call_pattern =
                regex::Regex::new(&format!(r"\b{placeholder}\(")).expect("the pattern is valid");
            c_source = call_pattern.replace_all(&c_source, format!("ABC_{name}(")).into_owned();
            if c_source.contains(placeholder) {
                return Err(InquiryNameConflict(name));
            }
        }
        Ok(c_source)
    }
}
