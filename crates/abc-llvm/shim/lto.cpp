// Adds a pass plugin to the configuration of an LTO link.
#include "shim.h"

#include "llvm/LTO/Config.h"

// LTO does not parse `MllvmArgs`. It only hashes them into the keys of the ThinLTO cache.
extern "C" void abc_add_plugin_to_lto(llvm::lto::Config &config, FfiString plugin, FfiString key) {
  config.PassPlugins.push_back(plugin.view().str());
  config.MllvmArgs.push_back(key.view().str());
}
