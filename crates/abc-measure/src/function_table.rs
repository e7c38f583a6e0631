//! The functions of a linked program, each with its plugin report and its machine code. It maps
//! symbols and profile samples to function indices.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use abc_plan::{Feature, FunctionReport, find_owning_symbol};
use anyhow::Result;

use crate::{CodeFingerprint, Profile, Symbol, read_code_fingerprints};

pub struct FunctionEntry {
    pub report: FunctionReport,
    /// The first object that defines the function, whose copy the linker keeps.
    pub object_index: usize,
    pub code: CodeFingerprint,
}

#[derive(Default)]
pub struct FunctionTable {
    pub entries: Vec<FunctionEntry>,
    /// Static functions of different files can share a symbol.
    indices_by_symbol: HashMap<String, Vec<usize>>,
}

/// The code of each function of `object`. It includes a clone's baseline body, and support functions.
pub fn read_function_code(object: &Path) -> Result<BTreeMap<String, CodeFingerprint>> {
    let mut functions: BTreeMap<String, CodeFingerprint> = BTreeMap::new();
    for (symbol, code) in read_code_fingerprints(object)? {
        let total = functions.entry(find_owning_symbol(&symbol).to_owned()).or_default();
        *total = CodeFingerprint {
            size: total.size + code.size,
            hash: total.hash.wrapping_add(code.hash),
        };
    }
    Ok(functions)
}

/// A reference object exports its internal symbols with this suffix, so that patches can refer to them.
pub fn format_symbol_suffix(object_index: usize) -> String {
    format!(".abc_module{object_index}")
}

impl FunctionEntry {
    fn format_exported_symbol(&self) -> String {
        format!("{}{}", self.report.symbol, format_symbol_suffix(self.object_index))
    }

    /// Returns an empty fingerprint for a function that has no code.
    pub fn find_code(&self, code_by_symbol: &BTreeMap<String, CodeFingerprint>) -> CodeFingerprint {
        let code = code_by_symbol.get(&self.report.symbol);
        code.or_else(|| code_by_symbol.get(&self.format_exported_symbol()))
            .copied()
            .unwrap_or_default()
    }
}

impl FunctionTable {
    /// Adds one object's functions. Objects must be added in link order. A function without code is
    /// omitted, and so is a duplicate definition that the linker discards.
    pub fn add_object(
        &mut self,
        object_index: usize,
        reports: Vec<FunctionReport>,
        find_code: impl Fn(&str) -> Option<CodeFingerprint>,
    ) {
        for report in reports {
            let Some(code) = find_code(&report.symbol) else { continue };
            let candidates = self.indices_by_symbol.entry(report.symbol.clone()).or_default();
            if candidates.is_empty()
                || report.features[Feature::IsInternal] > 0
                || report.features[Feature::IsMergeable] == 0
            {
                candidates.push(self.entries.len());
                self.entries.push(FunctionEntry { report, object_index, code });
            }
        }
    }

    /// Also attributes to each function the samples of the symbol that a reference object exports.
    pub fn add_exported_symbols(&mut self) {
        let entries = self.entries.iter().enumerate();
        self.indices_by_symbol
            .extend(entries.map(|(index, it)| (it.format_exported_symbol(), vec![index])));
    }

    /// The functions that could be inlined into this one, directly or transitively.
    pub fn find_inlinable_callees(&self, function_index: usize) -> BTreeSet<usize> {
        let object_index = self.entries[function_index].object_index;
        let (mut visited, mut pending) = (BTreeSet::new(), vec![function_index]);
        while let Some(caller) = pending.pop() {
            let callees = self.entries[caller]
                .report
                .inlinable_callees
                .iter()
                .filter_map(|symbol| self.resolve_symbol(symbol, object_index));
            pending.extend(
                callees.filter(|&callee| callee != function_index && visited.insert(callee)),
            );
        }
        visited
    }

    /// The function that `symbol` refers to from inside the object.
    fn resolve_symbol(&self, symbol: &str, object_index: usize) -> Option<usize> {
        let candidates = || self.indices_by_symbol.get(symbol).into_iter().flatten().copied();
        let is_external =
            |&index: &usize| self.entries[index].report.features[Feature::IsInternal] == 0;
        candidates()
            .find(|&index| self.entries[index].object_index == object_index)
            .or_else(|| candidates().find(is_external))
    }

    /// `None` if `symbol` is unknown or ambiguous.
    fn find_sampled_function(&self, symbol: &Symbol) -> Option<usize> {
        let candidates = self.indices_by_symbol.get(find_owning_symbol(&symbol.name))?;
        let report = |index: usize| &self.entries[index].report;
        let is_match = |&index: &usize| {
            let is_in_file =
                |file: &String| report(index).id.file.file_name() == Path::new(file).file_name();
            candidates.len() == 1
                || symbol
                    .source_file
                    .as_ref()
                    .map_or(report(index).features[Feature::IsInternal] == 0, is_in_file)
        };
        let mut matches = candidates.iter().copied().filter(is_match);
        matches.next().filter(|&first| matches.all(|other| report(other).id == report(first).id))
    }

    /// Each function's fraction of the samples, including its baseline body and its library calls.
    pub fn compute_time_fractions(&self, profile: &Profile) -> Vec<f64> {
        let mut fractions = vec![0.0; self.entries.len()];
        for (symbol, &samples) in &profile.samples {
            if let Some(function_index) = self.find_sampled_function(symbol) {
                fractions[function_index] +=
                    f64::from(samples) / f64::from(profile.total_sample_count);
            }
        }
        fractions
    }
}

#[cfg(test)]
mod tests {
    use abc_plan::{Features, FunctionId, Recipe, RecipeOrigin};

    use super::*;

    fn create_report(
        name: &str,
        file: &str,
        linkage: Option<Feature>,
        callees: &[&str],
    ) -> FunctionReport {
        let mut features = Features::default();
        linkage.into_iter().for_each(|feature| features[feature] = 1);
        FunctionReport {
            id: FunctionId { name: name.into(), file: file.into(), structural_hash: None },
            symbol: name.into(),
            cpu_name: String::new(),
            features,
            origin: RecipeOrigin::Baseline,
            recipe: Recipe::default(),
            rejected: Recipe::default(),
            inlinable_callees: callees.iter().map(|&callee| callee.into()).collect(),
            sites: Vec::new(),
            rewrites: Vec::new(),
        }
    }

    /// Two objects, each with a static `helper`, a copy of `inline`, and a caller of `helper`.
    fn create_table() -> FunctionTable {
        let mut table = FunctionTable::default();
        for (object_index, (file, caller)) in [("/a.c", "f"), ("/b.c", "g")].into_iter().enumerate()
        {
            let reports = vec![
                create_report(caller, file, None, &["helper"]),
                create_report("helper", file, Some(Feature::IsInternal), &["inline", caller]),
                create_report("inline", file, Some(Feature::IsMergeable), &[]),
            ];
            table.add_object(object_index, reports, |_| Some(CodeFingerprint::default()));
        }
        table
    }

    #[test]
    fn callees_resolve_within_their_object_and_to_the_first_inline_copy() {
        let table = create_table();
        let symbols: Vec<_> = table.entries.iter().map(|entry| &entry.report.symbol).collect();
        assert_eq!(symbols, ["f", "helper", "inline", "g", "helper"]);
        assert_eq!(table.find_inlinable_callees(3), [2, 4].into());
    }

    #[test]
    fn samples_go_to_the_clone_or_the_static_function_that_they_belong_to() {
        let samples = [
            ("f.abc_clone.abc_support.sort", None, 1),
            ("f.abc_base", Some("a.c"), 1),
            ("helper", Some("b.c"), 4),
            ("helper", None, 2),
        ]
        .map(|(name, file, count)| {
            (Symbol { name: name.into(), source_file: file.map(Into::into) }, count)
        });
        let profile =
            Profile { samples: samples.into(), total_sample_count: 8, ..Profile::default() };
        assert_eq!(create_table().compute_time_fractions(&profile), [0.25, 0.0, 0.0, 0.0, 0.5]);
    }
}
