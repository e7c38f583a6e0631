use abc_array::{Array, npy};
use tempfile::TempDir;

use super::*;
use crate::tuner::tests::create_device_info;

const SPEC: &str = r#"version = 1
source = "twice.cl"
kernel = "twice"
constraints = ["MODE == 1 or BLOCK == 4"]
constants.COUNT = 6
parameters.MODE = [0, 1]
parameters.BLOCK = [4, 2]
launch.threads = ["COUNT"]
launch.block = ["BLOCK"]
arguments = [
  { name = "out", expected = "out.npy" },
  { name = "in", file = "in.npy" },
  { name = "count", type = "int32", value = "COUNT" },
]
"#;

/// Writes the spec and its files, with `old` replaced by `new` in the spec, and loads it.
fn load_edited_spec(old: &str, new: &str) -> (TempDir, Result<Spec>) {
    assert!(SPEC.contains(old), "{old}");
    let directory = TempDir::new().unwrap();
    let write = |name, bytes: &[u8]| std::fs::write(directory.path().join(name), bytes).unwrap();
    write("spec.toml", SPEC.replacen(old, new, 1).as_bytes());
    write("twice.cl", b"#include \"factor.h\"\n");
    write("factor.h", b"#define FACTOR 2\n");
    write("in.npy", &npy::encode(&[6], &[1f32; 6]).unwrap());
    write("out.npy", &npy::encode(&[6], &[2f32; 6]).unwrap());
    let spec = Spec::load(&directory.path().join("spec.toml"));
    (directory, spec)
}

fn evaluate(text: &str) -> Result<minijinja::Value> {
    let expression = Expression::try_from(ParameterValue::String(text.to_owned()))?;
    expression.evaluate(&minijinja::context! { N => 7 })
}

#[test]
fn expressions_evaluate_as_documented() {
    for (text, expected) in [
        ("N / 2", "3.5"),
        ("N // 2", "3"),
        ("-N % 3", "2"),
        ("-N ** 2", "49"),
        ("ceil(N / 2)", "4"),
        ("min(N, 3) + max([1, N])", "10"),
        ("1 if N in [6, 7] and not N > 7 else 2", "1"),
    ] {
        assert_eq!(evaluate(text).unwrap().to_string(), expected, "{text}");
    }
    assert!(evaluate("N // 0").is_err() && evaluate("N }} {{ N").is_err());
}

#[test]
fn a_variant_has_the_defines_and_a_global_size_rounded_up_to_the_block_size() {
    let spec = load_edited_spec("[\"COUNT\"]", "[\"COUNT * 1.5\"]").1.unwrap();
    let variant = spec.build_variant(&spec.parameters.get_default_configuration()).unwrap();
    let defines = "#define COUNT 6\n#define BLOCK 4\n#define MODE 0\n#line 1 \"twice.cl\"\n";
    assert!(variant.program.source.starts_with(defines), "{}", variant.program.source);
    assert_eq!((variant.launch.threads, variant.launch.block), (vec![12], Some(vec![4])));
}

#[test]
fn a_constraint_that_cannot_be_evaluated_is_not_met() {
    for (constraint, expected_count) in [("MODE == 1 or BLOCK == 4", 3), ("BLOCK // MODE > 0", 2)] {
        let spec = load_edited_spec("MODE == 1 or BLOCK == 4", constraint).1.unwrap();
        assert_eq!(spec.build_grid().unwrap().all_points().unwrap().len(), expected_count);
    }
}

#[test]
fn arguments_are_classified_by_their_keys() {
    let scratch =
        "arguments = [\n{ name = \"workspace\", type = \"int8\", shape = [2, \"COUNT\"] },";
    let (_directory, spec) = load_edited_spec("arguments = [", scratch);
    let workload = spec.unwrap().build_workload(&create_device_info()).unwrap();
    let [
        KernelArgument::Scratch(workspace),
        KernelArgument::Output { initial, expected: Some(expected), .. },
        KernelArgument::Input(_),
        KernelArgument::Scalar(count),
    ] = &workload.argument_lists[0][..]
    else {
        panic!("an argument has the wrong kind");
    };
    assert_eq!(*workspace, Array::from_slice(&[0i8; 12]));
    assert_eq!(*initial, Array::from_slice(&[0f32; 6]));
    assert_eq!(*expected, Array::from_slice(&[2f32; 6]));
    assert_eq!(*count, Array::from_slice(&[6i32]));
}

/// The fingerprint is part of the journal key, so this also pins its format.
#[test]
fn the_fingerprint_has_the_sources_and_launch_expressions() {
    let spec = load_edited_spec("[4, 2]", "[4, 2, 8]").1.unwrap();
    assert_eq!(spec.compute_fingerprint(), b"#define FACTOR 2\n#include \"factor.h\"\nCOUNTBLOCK");
}

#[test]
fn an_invalid_spec_is_rejected_with_its_cause() {
    for (old, new, phrase) in [
        ("version = 1", "version = 2", "newer"),
        ("twice.cl", "missing.cl", "missing.cl"),
        ("MODE == 1 or", "MODES == 1 or", "MODES, which is not a parameter"),
        ("MODE == 1 or", "MODE == 1 ||", "`and`, `or`"),
        ("MODE == 1 or", "MODE == 9 and", "no configuration"),
        ("[0, 1]", "[]", "MODE has no values"),
        ("[0, 1]", "[\"1\\n#include <x>\"]", "MODE has the value"),
        ("parameters.MODE", "parameters.COUNT", "both a constant and a parameter"),
        ("[\"BLOCK\"]", "[\"BLOCK\", 1]", "`block` has 2"),
        ("[\"COUNT\"]", "[\"COUNT - 6\"]", "`COUNT - 6` is 0"),
        ("value = \"COUNT\"", "value = \"BLOCK\"", "not a constant"),
        ("value = \"COUNT\"", "value = 1.5", "1.5 is not representable as int32"),
        ("file = \"in.npy\"", "file = \"in.npy\", type = \"int8\"", "6 elements of float32"),
        ("file = \"in.npy\"", "type = \"int8\", shape = [1e6, 1e6]", "limit"),
        ("expected = \"out.npy\"", "file = \"out.npy\"", "empty kernel would pass"),
        ("expected = \"out.npy\"", "file = \"out.npy\", output = true", "[reference]"),
        ("launch.block", "lunch.block", "lunch"),
    ] {
        let (_directory, spec) = load_edited_spec(old, new);
        let result = spec.and_then(|spec| {
            spec.build_workload(&create_device_info())?;
            spec.build_grid()?;
            spec.build_variant(&spec.parameters.get_default_configuration())
        });
        let message = format!("{:#}", result.err().expect(new));
        assert!(message.contains(phrase), "{new}: {message}");
    }
}
