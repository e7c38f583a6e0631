//! Properties of the built-in model's decisions, on random feature vectors.

use std::sync::LazyLock;

use abc_plan::{Action, ActionSet, Feature, Features, Stage};
use abc_policy::{Episode, GateDecision, Model, Policy, PolicyObjective};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

static MODEL: LazyLock<Model> = LazyLock::new(|| Model::embedded().unwrap());

fn arbitrary_features() -> impl Strategy<Value = Features> {
    prop::collection::vec(prop_oneof![0..2u32, 0..1000u32, Just(u32::MAX)], Feature::COUNT)
        .prop_map(|values| {
            let mut features = Features::default();
            Feature::ALL.iter().zip(values).for_each(|(&feature, value)| features[feature] = value);
            features
        })
}

fn select_policy(index: Index) -> &'static Policy {
    &index.get(&MODEL.policies).1
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn recipes_hold_only_legal_and_enabled_actions(features in arbitrary_features(), mask in any::<u64>(), index in any::<Index>()) {
        let disabled: ActionSet = Action::all().filter(|action| mask >> (action.index() % 64) & 1 == 1).collect();
        let mut episode = Episode::new(&features, disabled);
        for stage in Stage::ALL {
            episode.stage = stage;
            select_policy(index).decide_stage(&mut episode);
        }
        prop_assert!(episode.recipe.iter().all(|&action| action.is_legal_for(&features) && !disabled.contains(action)));
    }

    #[test]
    fn the_middle_stage_ignores_backend_features(original in arbitrary_features(), other in arbitrary_features(), index in any::<Index>()) {
        let mut mixed = original.clone();
        Feature::ALL.iter().filter(|feature| feature.stage() == Stage::Backend).for_each(|&feature| mixed[feature] = other[feature]);
        let policy = select_policy(index);
        let [expected, actual] = [&original, &mixed].map(|features| policy.compute_probabilities(&Episode { stage: Stage::Middle, ..Episode::new(features, ActionSet::default()) }));
        prop_assert_eq!(expected, actual);
    }

    #[test]
    fn a_recipe_needs_the_minimum_confidence(mut features in arbitrary_features(), hotness in 0..200u32, min_confidence in 0.3..0.8f32) {
        let mut policy = MODEL.find_policy(&PolicyObjective::Speed).unwrap().clone();
        policy.confidence_gate.as_mut().unwrap().min_confidence = min_confidence;
        features[Feature::Hotness] = hotness;
        let (_, decision) = policy.explain(Episode::new(&features, ActionSet::default()), &[]);
        let has_recipe = !policy.select_recipe(&features).is_empty();
        prop_assert_eq!(has_recipe, matches!(decision, Some(GateDecision::Accepted(confidence)) if confidence >= min_confidence));
        prop_assert_eq!(decision == Some(GateDecision::Cold), hotness < policy.min_hotness);
    }

    #[test]
    fn any_corrupted_byte_of_a_model_is_detected(index in any::<Index>(), flipped_bits in 1..=255u8) {
        let mut bytes = MODEL.to_bytes().unwrap();
        *index.get_mut(&mut bytes) ^= flipped_bits;
        prop_assert!(Model::from_bytes(&bytes).is_err());
    }
}
