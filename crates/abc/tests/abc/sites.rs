//! Actions on one loop or call: their IDs, plans that name them, and `abc explain --sites`.

use serde_json::Value;

use crate::support::*;

/// `EDIT` marks where an unrelated edit goes.
const SOURCE: &str = "void log_progress(void); float first[999], second[999];
void update(int count, int *values) {
  EDIT
  for (int i = 0; i < count; i++) first[i] *= 3;
  for (int i = 0; i < count; i++) second[i] *= 3;
}
void scale(float (*a)[512], float factor) {
  for (int i = 0; i < 512; i++)
#pragma unroll 3
    for (int j = 0; j < 512; j++) a[j][i] *= factor;
}";

const UNRELATED_STATEMENTS: &str =
    "log_progress();\n\nfor (int i = 0; i < count; i++) values[i] += i;\nif (values[0]) return;";

fn explain_update(sandbox: &Sandbox, flags: &[&str]) -> Value {
    let mut command = sandbox.abc(&["explain", "--json", "a.c", "--sites"]);
    let report = read_json(command.args(flags).env("ABC_PLAN", "plan.toml"));
    let mut functions = report["functions"].as_array().unwrap().iter();
    functions.find(|function| function["name"] == "update").unwrap().clone()
}

fn list_site_ids(function: &Value) -> Vec<String> {
    let sites = function["sites"].as_array().unwrap().iter();
    sites.map(|site| site["id"].as_str().unwrap().to_owned()).collect()
}

fn create_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.c", SOURCE.replace("EDIT", ""));
    sandbox.write("plan.toml", "version = 1\ndefault = []");
    sandbox
}

#[test]
fn a_stale_entry_keeps_the_actions_whose_sites_survive_an_edit() {
    let sandbox = create_sandbox();
    let ids = list_site_ids(&explain_update(&sandbox, &[]));
    assert!(ids.len() == 2 && ids[0] != ids[1], "{ids:?}");
    assert_eq!(list_site_ids(&explain_update(&sandbox, &["-g"])), ids);

    let site_action = format!("skip=vectorize@{}", ids[1]);
    let entry = format!(
        "version = 1\n[[function]]\nname = \"update\"\nshape = \"00000000\"\n\
         recipe = [\"clone\", \"{site_action}\", \"unroll=4@00000000\"]"
    );
    sandbox.write("plan.toml", entry);
    let edited = SOURCE.replace("EDIT", UNRELATED_STATEMENTS);
    sandbox.write("a.c", format!("int added(int x) {{ return x + 1; }}\n\n{edited}"));
    let function = explain_update(&sandbox, &[]);
    assert_eq!(list_site_ids(&function)[1..], ids);
    assert_eq!(function["recipe"], serde_json::json!([site_action]));
    assert_eq!(function["refused"], serde_json::json!(["unroll=4@00000000"]));
}

#[test]
fn a_site_keeps_its_id_under_thin_lto() {
    let sandbox = create_sandbox();
    let expected = list_site_ids(&explain_update(&sandbox, &[]));
    let build = "$CC -O3 -flto=thin -fuse-ld=lld -fPIC -shared a.c -o a.so";
    let report = read_json(&mut sandbox.abc(&["explain", "--json", "--sites", "--build", build]));
    let mut functions = report["functions"].as_array().unwrap().iter();
    let function = functions.find(|function| function["name"] == "update").unwrap();
    assert_eq!(list_site_ids(function), expected);
}

#[test]
fn explain_lists_each_sites_line_actions_and_rejections() {
    let sandbox = create_sandbox();
    let id = list_site_ids(&explain_update(&sandbox, &[])).remove(1);
    let entry = format!("[[function]]\nname = \"update\"\nrecipe = [\"unroll=4@{id}\"]");
    sandbox.write("plan.toml", format!("version = 1\ndefault = []\n{entry}"));
    let explain = |flags: &[&str]| {
        read_stdout(sandbox.abc(&["explain"]).args(flags).arg("a.c").env("ABC_PLAN", "plan.toml"))
    };
    assert!(!explain(&[]).contains("Sites of"));

    let text = explain(&["--sites"]);
    let row = text.lines().find(|line| line.starts_with(&format!("| {id}"))).unwrap();
    let cells: Vec<_> = row.split('|').map(str::trim).collect();
    assert_eq!([cells[2], cells[3], cells[7]], ["loop at depth 1", "5", "unroll=4"], "{text}");
    assert!(cells[6].contains("width=2/4/8"), "{text}");
    assert!(text.contains("Sites of scale") && text.contains("the loop has a pragma"), "{text}");
}
