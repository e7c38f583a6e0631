//! Overrides LLVM's global command-line options for one function at a time.

use crate::ffi::{self, FfiString, llvm};
use crate::option_lock::ExclusiveGuard;

/// An option's name and value.
pub type OptionSetting = &'static (&'static str, &'static str);

/// Whether LLVM has the option `name`, and the user has not set it with `-mllvm`.
pub fn is_unset(name: &str) -> bool {
    llvm!(ffi::abc_is_option_unset(FfiString::new(name)))
}

/// Sets options, and resets them to their defaults when dropped.
pub struct OptionOverrides {
    names: Vec<&'static str>,
    _lock: Option<ExclusiveGuard>,
}

impl OptionOverrides {
    /// Every option must be [unset](is_unset). If a scalar option repeats, its last value applies.
    pub fn new(settings: impl IntoIterator<Item = OptionSetting>) -> OptionOverrides {
        let mut settings = settings.into_iter().peekable();
        let lock = settings.peek().map(|_| ExclusiveGuard::acquire());
        let set_option = |&(name, value): OptionSetting| {
            llvm!(ffi::abc_set_option(FfiString::new(name), FfiString::new(value)));
            name
        };
        OptionOverrides { names: settings.map(set_option).collect(), _lock: lock }
    }
}

impl Drop for OptionOverrides {
    fn drop(&mut self) {
        self.names.iter().for_each(|name| llvm!(ffi::abc_reset_option(FfiString::new(name))));
    }
}
