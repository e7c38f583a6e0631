//! The actions that only set attributes or drop metadata, for later passes to read.

use abc_plan::{Action, Effect};

use crate::analysis::PassContext;
use crate::ir::Function;

pub fn apply_attribute_actions(
    context: PassContext,
    function: Function,
    actions: impl Iterator<Item = Action>,
) {
    for action in actions {
        match action.effect() {
            Effect::TuneCpu(cpu_name) => function.set_attribute("tune-cpu", cpu_name),
            Effect::AddAttribute(name, value) if !function.has_attribute(name) => {
                function.set_attribute(name, value)
            }
            _ if action.requires_dropping_assumes() => function.erase_intrinsic_calls(b"assume"),
            Effect::AlignFunction(offset) => function.set_cache_line_offset(offset),
            Effect::DropProfile if function.is_profiled() => function.drop_profile(),
            _ => continue,
        }
        context.invalidate_analyses(function);
    }
}
