//! Inference and the model file, on small networks with known outputs.

use abc_plan::{Action, ActionSet, CategoricalFeatures, Feature, Features, Recipe, Stage};
use abc_policy::{
    Calibration, ConfidenceGate, EFFECTS_PER_ACTION, EffectTerms, Episode, FeatureScaler,
    GateDecision, Mlp, Model, Policy, PolicyAction, PolicyObjective, Vocabulary,
};

fn parse_actions(names: &str) -> Vec<Action> {
    names.parse::<Recipe>().unwrap().to_vec()
}

/// A function with one loop, for which middle-stage actions are legal.
fn create_features() -> Features {
    let mut features = Features::default();
    features[Feature::AllowsMiddleActions] = 1;
    features[Feature::LoopCount] = 1;
    features
}

/// A policy with constant logits for `Stop`, `unroll=2` and `unroll=4`.
fn create_policy(logits: [f32; 3]) -> Policy {
    let scaler = FeatureScaler { feature: Feature::LoopCount, mean: 0.0, std_dev: 1.0 };
    let mut policy = Policy::zeroed(vec![scaler], parse_actions("unroll=2,unroll=4"), 4, 1);
    *policy.network.weights.last_chunk_mut().unwrap() = logits;
    policy
}

fn decide_middle_stage(policy: &Policy, features: &Features) -> (Option<GateDecision>, String) {
    let mut episode =
        Episode { stage: Stage::Middle, ..Episode::new(features, ActionSet::default()) };
    (policy.decide_stage(&mut episode), episode.recipe.to_string())
}

#[test]
fn forward_pass_applies_biases_and_relu() {
    let hidden_layer = [[1.0, -1.0], [2.0, -2.0], [0.5, 0.5]];
    let weights = [hidden_layer.as_flattened(), &[2.0, 100.0, -1.0]].concat();
    let network = Mlp { input_size: 2, hidden_size: 2, output_size: 1, weights };
    let activations = network.forward(&[1.0, 3.0]);
    assert_eq!((activations.hidden, activations.output), (vec![7.5, 0.0], vec![14.0]));
}

#[test]
fn forward_pass_sums_in_input_order_without_contraction() {
    const WIDTH: usize = 37;
    let mut network = Mlp::zeroed(50, WIDTH, 1);
    for (index, weight) in network.weights.iter_mut().enumerate() {
        *weight = 1.0 / (index as f32 + 3.0);
    }
    let input: Vec<f32> = (0..50).map(|index| 0.1 * index as f32).collect();
    let compute_unit = |unit: usize| {
        let products = input
            .iter()
            .enumerate()
            .map(|(row, value)| value * network.weights[row * WIDTH + unit]);
        products.fold(network.weights[input.len() * WIDTH + unit], |sum, product| sum + product)
    };
    assert_eq!(network.forward(&input).hidden, (0..WIDTH).map(compute_unit).collect::<Vec<_>>());
}

#[test]
fn stop_is_compared_with_the_total_probability_of_the_actions() {
    for (logits, expected) in [([0.2, 0.0, 0.1], "unroll=4"), ([1.0, 0.0, 0.1], "baseline")] {
        assert_eq!(create_policy(logits).select_recipe(&create_features()).to_string(), expected);
    }
}

#[test]
fn cold_and_large_functions_keep_the_baseline() {
    let policy = Policy { min_hotness: 10, ..create_policy([0.0, 1.0, 0.0]) };
    for (hotness, instruction_count, decision, recipe) in [
        (10, 30_000, None, "unroll=2"),
        (9, 30_000, Some(GateDecision::Cold), "baseline"),
        (10, 30_001, Some(GateDecision::TooLarge), "baseline"),
    ] {
        let mut features = create_features();
        features[Feature::Hotness] = hotness;
        features[Feature::InstructionCount] = instruction_count;
        assert_eq!(decide_middle_stage(&policy, &features), (decision, recipe.to_owned()));
    }
}

#[test]
fn the_gate_discards_a_recipe_below_its_minimum_confidence() {
    for (min_confidence, decision, recipe) in [
        (0.5, GateDecision::Accepted(0.5), "unroll=2"),
        (0.6, GateDecision::Rejected(0.5), "baseline"),
    ] {
        let gate = ConfidenceGate {
            scalers: Vec::new(),
            effect_network: Mlp::zeroed(0, 1, 2 * EFFECTS_PER_ACTION),
            calibration: Calibration::default(),
            min_confidence,
        };
        let policy = Policy { confidence_gate: Some(gate), ..create_policy([0.0, 1.0, 0.0]) };
        let expected = (Some(decision), recipe.to_owned());
        assert_eq!(decide_middle_stage(&policy, &create_features()), expected);
    }
}

#[test]
fn effect_terms_hold_main_effects_and_interactions() {
    let actions = parse_actions("clone,pass=gvn,nest=jam");
    let EffectTerms(terms) = EffectTerms::from_recipe(&actions, &Features::default(), &actions);
    assert_eq!(terms, [(0, 1.0), (4, 0.5), (5, 0.25), (8, 3.0), (9, 0.25), (10, 0.25)]);
}

#[test]
fn attribution_is_the_change_in_log_odds() {
    // The logit of `unroll=2` is twice the scaled loop count.
    let mut policy = create_policy([0.0; 3]);
    let output_layer_offset = policy.network.output_layer_offset();
    policy.network.weights[0] = 1.0;
    policy.network.weights[output_layer_offset + 1] = 2.0;
    let (steps, _) = policy.explain(Episode::new(&create_features(), ActionSet::default()), &[]);

    let [explanation] = &steps[..] else { panic!("{steps:?}") };
    assert_eq!(explanation.step.action, PolicyAction::Apply(policy.actions[0]));
    let attribution = &explanation.attributions[0];
    assert_eq!((attribution.feature, attribution.above_average), (Feature::LoopCount, true));
    assert!((attribution.influence - 2.0 * std::f32::consts::LN_2).abs() < 1e-6);
}

#[test]
fn vocabulary_ignores_unknown_tokens() {
    let vocabulary = Vocabulary::from_features(["present", "absent"].into_iter());
    let mut features = CategoricalFeatures::default();
    features.add(format_args!("unknown"));
    assert_eq!(vocabulary.encode(&features), [0.0, 0.0]);
    features.add(format_args!("present"));
    assert_eq!(vocabulary.encode(&features).iter().sum::<f32>(), 1.0);
}

#[test]
fn a_model_with_former_feature_names_loads() {
    let model = Model { policies: vec![(PolicyObjective::Speed, create_policy([0.0, 1.0, 0.0]))] };
    let bytes = model.to_bytes().unwrap();
    // postcard prefixes a string with its length.
    let (current_name, former_name) = (b"\x0aloop-count", b"\x05loops");
    let start = bytes.windows(current_name.len()).position(|name| name == current_name).unwrap();
    let body = [&bytes[16..start], former_name, &bytes[start + current_name.len()..]].concat();
    let file = [&bytes[..12], &crc32fast::hash(&body).to_le_bytes(), &body].concat();
    assert_eq!(Model::from_bytes(&file).unwrap(), model);
}

#[test]
fn invalid_model_files_are_rejected_with_the_cause() {
    let encode =
        |policy| Model { policies: vec![(PolicyObjective::Size, policy)] }.to_bytes().unwrap();
    let valid_bytes = encode(create_policy([0.0; 3]));
    let mut short_policy = create_policy([0.0; 3]);
    short_policy.network.weights.pop();
    for (bytes, expected) in [
        (&b"version = 1"[..], "not an abc model"),
        (&valid_bytes[..10], "expected a 16-byte header, found 10 bytes"),
        (&valid_bytes[..20], "expected the checksum"),
        (&encode(short_policy), "weights of the size policy"),
        (&encode(create_policy([f32::NAN; 3])), "weights of the size policy"),
    ] {
        let message = Model::from_bytes(bytes).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
