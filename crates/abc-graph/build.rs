use std::path::PathBuf;

use protox::prost::Message;

const SCHEMA: &str = "src/import/graph_def.proto";

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed={SCHEMA}");
    let schema = protox::compile([SCHEMA], ["src/import"])?;
    let output_directory = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(output_directory.join("schema"), schema.encode_to_vec())?;
    let mut generator = prost_build::Config::new();
    // Each node's attribute map reserves space for several values, so the large variants are boxed.
    generator.boxed(".tensorflow.Attribute.value.tensor").boxed(".tensorflow.Attribute.value.list");
    Ok(generator.bytes([".tensorflow.Tensor"]).btree_map(["."]).compile_fds(schema)?)
}
