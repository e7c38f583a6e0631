//! Parses a GraphDef in protobuf's binary format or text format.

use anyhow::{Context, Result, anyhow, ensure};
use prost::Message;
use prost::bytes::Bytes;
use prost_reflect::{DescriptorPool, DynamicMessage};

use super::proto::GraphDef;

/// Protobuf's own limit on the size of a message.
pub const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_TEXT_NESTING_DEPTH: usize = 100;

pub fn check_size(byte_count: u64) -> Result<()> {
    ensure!(
        byte_count <= MAX_FILE_BYTES,
        "the file size of {byte_count} bytes exceeds the limit of {} GiB",
        MAX_FILE_BYTES >> 30
    );
    Ok(())
}

pub fn parse_graph_def(bytes: Bytes) -> Result<GraphDef> {
    check_size(bytes.len() as u64)?;
    // A binary GraphDef can be valid UTF-8, but each of its nodes has the tag 0x12 before the op name.
    let text = std::str::from_utf8(&bytes).ok().filter(|text| !text.contains('\x12'));
    let graph = match text {
        Some(text) => parse_text_format(text.trim_start_matches('\u{feff}'))?,
        None => GraphDef::decode(bytes).map_err(|error| {
            anyhow!(error).context("truncated or invalid binary GraphDef (a SavedModel must be frozen first, and text format must be UTF-8)")
        })?,
    };
    ensure!(!graph.node.is_empty(), "the graph has no nodes");
    Ok(graph)
}

fn parse_text_format(text: &str) -> Result<GraphDef> {
    ensure!(
        compute_nesting_depth(text) <= MAX_TEXT_NESTING_DEPTH,
        "the nesting of messages exceeds the limit of {MAX_TEXT_NESTING_DEPTH}"
    );
    let schema = DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/schema"))[..])?;
    let descriptor =
        schema.get_message_by_name("tensorflow.GraphDef").context("the schema has no GraphDef")?;
    let message = DynamicMessage::parse_text_format(descriptor, text);
    Ok(message.context("truncated or invalid GraphDef in text format")?.transcode_to()?)
}

/// The text parser is recursive and has no depth limit, so deep nesting would overflow the stack.
fn compute_nesting_depth(text: &str) -> usize {
    let (mut bytes, mut depth, mut max_depth) = (text.bytes(), 0usize, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'<' => depth += 1,
            b'}' | b'>' => depth = depth.saturating_sub(1),
            b'#' => _ = bytes.find(|&byte| byte == b'\n'),
            b'"' | b'\'' => {
                while let Some(string_byte) =
                    bytes.next().filter(|&string_byte| string_byte != byte)
                {
                    if string_byte == b'\\' {
                        bytes.next();
                    }
                }
            }
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_depth_ignores_strings_and_comments() {
        assert_eq!(compute_nesting_depth("a { b < c {} > } d {}"), 3);
        assert_eq!(compute_nesting_depth("a { b: '{\\'{' c: \"<'\" } # {{{\nd {}"), 1);
    }
}
