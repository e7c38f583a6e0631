//! The entry point that `abc-lto-hook` calls in a linker.

use std::ffi::c_void;

use abc_plan::env_vars;

/// Adds this plugin to the configuration of an LTO link.
///
/// # Safety
/// `config` points to an `llvm::lto::Config`.
#[unsafe(no_mangle)]
unsafe extern "C" fn abc_configure_lto(config: *mut c_void) {
    let [plugin, key] = [env_vars::LTO_PLUGIN, env_vars::LTO_CACHE_KEY]
        .map(|name| std::env::var(name).unwrap_or_default());
    // SAFETY: the caller's guarantee.
    unsafe { abc_llvm::add_plugin_to_lto(config, &plugin, &key) }
}
