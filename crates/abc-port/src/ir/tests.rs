use super::*;

const MODULE: &str = r#"
%cell = type { i8, double, [3 x i16] }
@grid_ = common global [16 x i8] zeroinitializer, align 8, !dbg !4, !dbg !5
@"odd name" = external global i32
@message = private constant [4 x i8] c"a, b"

define internal noundef i32 @step_(ptr noalias %0, i64 %1) #0 !dbg !2 {
  %3 = getelementptr inbounds nuw %cell, ptr %0, i64 %1, i32 2, i64 -1
    #dbg_declare(ptr %3, !6, !DIExpression(), !3)
  %4 = load volatile i16, ptr %3, align 2, !dbg !3, !tbaa !9
  %5 = sext i16 %4 to i32
  switch i32 %5, label %9 [
    i32 0, label %6
    i32 7, label %9
  ], !dbg !3

6:                                                ; preds = %2
  %7 = tail call fast i32 (ptr, ...) @printf(ptr @message, i32 %5)
  %8 = icmp samesign sgt i32 %7, 0
  br i1 %8, label %9, label %6

9:
  %10 = phi i32 [ %5, %2 ], [ 1, %6 ]
  ret i32 %10
}

declare i32 @printf(ptr, ...)

!1 = !DIFile(filename: "caf\C3\A9, 2.f", directory: "")
!2 = distinct !DISubprogram(name: "step", linkageName: "step_", scope: !1, file: !1)
!3 = !DILocation(line: 12, column: 7, scope: !2)
"#;

#[test]
fn globals_and_signatures_are_parsed() {
    let module = Module::parse(MODULE);
    let [common, external, constant] = &module.globals[..] else { panic!("expected 3 globals") };
    assert_eq!((common.value_type, &common.debug_nodes[..]), ("[16 x i8]", &["!4", "!5"][..]));
    assert_eq!((external.symbol, external.initializer), ("odd name", None));
    assert_eq!((constant.is_constant, constant.initializer), (true, Some(r#"c"a, b""#)));

    assert_eq!((module.functions.len(), module.defined_functions().count()), (2, 1));
    let function = &module.functions[0];
    assert_eq!((function.symbol, function.return_type), ("step_", "i32"));
    assert_eq!((function.debug_node, function.find_parameter("%1")), (Some("!2"), Some(1)));
}

#[test]
fn instructions_are_parsed_without_flags_and_attachments() {
    let module = Module::parse(MODULE);
    let definitions = module.functions[0].index_definitions();
    let [load, cast, call, comparison, phi] =
        ["%4", "%5", "%7", "%8", "%10"].map(|value| definitions[value]);
    assert_eq!((&load.operands[..], load.location), (&["i16", "ptr %3"][..], "!3"));
    assert_eq!((&cast.operands[..], cast.result_type), (&["i16 %4"][..], "i32"));
    assert_eq!((call.callee(), call.result_type), (Some("printf"), "i32"));
    assert_eq!(call.input_values(), ["@message", "%5"]);
    assert_eq!((comparison.callee_or_predicate, comparison.operands[0]), ("sgt", "i32 %7"));
    assert_eq!(Vec::from_iter(phi.incoming_values()), [("%5", "%2"), ("1", "%6")]);
}

#[test]
fn control_flow_includes_the_entry_label_and_multiline_switches() {
    let module = Module::parse(MODULE);
    let edges = module.functions[0].blocks.iter().map(|block| {
        let terminator = block.instructions.last().unwrap();
        format!("{} -> {}", block.label, terminator.successor_labels().join(" "))
    });
    assert_eq!(Vec::from_iter(edges), ["%2 -> %9 %6 %9", "%6 -> %9 %6", "%9 -> "]);
}

#[test]
fn types_have_the_x86_64_layout() {
    let module = Module::parse(MODULE);
    for (text, size) in [("i1", 1), ("x86_fp80", 16), ("<2 x float>", 8), ("[2 x %cell]", 48)] {
        assert_eq!(module.parse_type(text).unwrap().size(), size, "{text}");
    }
    assert!(module.parse_type("%undefined").is_err());

    let gep = module.functions[0].index_definitions()["%3"];
    let element_offset = GepOffset::Scaled { index: "i64 %1", stride: 24 };
    assert_eq!(
        module.decompose_gep(gep).unwrap(),
        [element_offset, GepOffset::Constant(16), GepOffset::Constant(-2)]
    );
}

#[test]
fn debug_locations_resolve_to_a_file_and_a_routine() {
    let module = Module::parse(MODULE);
    assert_eq!(module.format_location("!3"), "café, 2.f:12");
    assert_eq!(module.find_enclosing_subprogram("!3"), "step_");
}

#[test]
fn constant_addresses_accumulate_nested_offsets() {
    let inner = "ptr getelementptr inbounds (i8, ptr @grid_, i64 8)";
    let outer = format!("ptr getelementptr (i8, {inner}, i64 -3)");
    assert_eq!(parse_constant_address(&outer), Some(("grid_", 5)));
    assert_eq!(parse_constant_address("{ ptr, i64 } { ptr @a, i64 1 }"), Some(("a", 0)));
    assert_eq!(parse_constant_address("ptr %3"), None);
}

#[test]
fn string_escapes_are_decoded() {
    assert_eq!(unescape_string(r#"c"a\\b\0A\22""#), b"a\\b\n\"");
}
