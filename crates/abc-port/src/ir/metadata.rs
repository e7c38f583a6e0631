//! Debug information metadata.

use super::module::Module;
use super::syntax::{split_list, unescape_string};

pub struct MetadataNode<'a> {
    /// Such as `DISubprogram`. It is empty for a tuple and for `null`.
    pub kind: &'a str,
    /// The elements of a tuple, or fields such as `line: 12`.
    pub items: Vec<&'a str>,
}

impl<'a> MetadataNode<'a> {
    pub fn get_field(&self, name: &str) -> Option<&'a str> {
        self.items.iter().find_map(|item| item.strip_prefix(name)?.strip_prefix(": "))
    }

    /// Returns the node reference in a field, or `null` if the field is absent.
    pub fn get_reference(&self, name: &str) -> &'a str {
        self.get_field(name).unwrap_or("null")
    }

    pub fn get_integer(&self, name: &str) -> Option<i64> {
        self.get_field(name)?.parse().ok()
    }

    /// Returns an empty string if the field is absent.
    pub fn get_string(&self, name: &str) -> String {
        let bytes = unescape_string(self.get_field(name).unwrap_or_default());
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl<'a> Module<'a> {
    /// `reference` is either a name such as `!7` or an inline node.
    pub fn resolve_node(&self, reference: &'a str) -> MetadataNode<'a> {
        let text = self.metadata.get(reference).copied().unwrap_or(reference);
        let text = text.trim_start_matches("distinct ").trim_start_matches('!');
        let kind = text.find(['(', '{']).map_or("", |end| &text[..end]);
        MetadataNode { kind, items: split_list(text) }
    }

    pub fn resolve_field(&self, node: &MetadataNode<'a>, field: &str) -> MetadataNode<'a> {
        self.resolve_node(node.get_reference(field))
    }

    /// Returns the symbol of the routine whose source contains `reference`, a location or a local
    /// variable. For inlined code, that is the callee.
    pub fn find_enclosing_subprogram(&self, reference: &'a str) -> String {
        let get_parent =
            |node: &MetadataNode<'a>| Some(self.resolve_node(node.get_field("scope")?));
        std::iter::successors(Some(self.resolve_node(reference)), get_parent)
            .find(|scope| scope.kind == "DISubprogram")
            .map(|subprogram| subprogram.get_string("linkageName"))
            .unwrap_or_default()
    }

    /// Returns the symbols of the routines that declare a local array with the POINTER attribute.
    pub fn find_routines_with_array_pointers(&self) -> Vec<String> {
        let is_array_pointer = |node: MetadataNode<'a>| {
            node.kind == "DILocalVariable"
                && node.get_field("arg").is_none()
                && self.resolve_field(&node, "type").get_field("associated").is_some()
        };
        self.metadata
            .keys()
            .filter(|reference| is_array_pointer(self.resolve_node(reference)))
            .map(|reference| self.find_enclosing_subprogram(reference))
            .collect()
    }

    /// Formats a `DILocation`, such as `relax.f:12`.
    pub fn format_location(&self, reference: &'a str) -> String {
        let location = self.resolve_node(reference);
        let file = self.resolve_field(&self.resolve_field(&location, "scope"), "file");
        format!("{}:{}", file.get_string("filename"), location.get_integer("line").unwrap_or(0))
    }
}
