//! Assembles the sources of the named corpus programs, or of the test split, and prints as JSON how
//! each is built and run. The benchmark scripts use it to treat them as ordinary projects.

use abc_corpus::{ProgramBuilder, ProgramSelection, Split};
use abc_support::files::get_default_cache_directory;
use anyhow::Result;
use serde_json::json;

fn main() -> Result<()> {
    let selection = ProgramSelection {
        corpus_directory: "corpus".into(),
        names: std::env::args().skip(1).collect(),
    };
    let mut programs = Vec::new();
    for program in selection.load_programs(Split::Test)? {
        let builder = ProgramBuilder::open(&program, &get_default_cache_directory()?)?;
        let sources = builder.sources.iter().map(|&(ref path, language)| {
            let (compiler, flags) = (language.compiler_variable(), builder.compile_flags(language));
            json!({ "path": path, "compiler": compiler, "flags": flags })
        });
        let manifest = &program.manifest;
        programs.push(json!({
            "name": program.name,
            "source_directory": builder.source_directory,
            "sources": sources.collect::<Vec<_>>(),
            "linker": builder.link_language().compiler_variable(),
            "link": manifest.link,
            "args": manifest.args,
            "stdin": manifest.stdin,
        }));
    }
    println!("{}", json!(programs));
    Ok(())
}
