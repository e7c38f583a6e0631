//! The static profile predictor: branch probabilities and function hotness, without a profile.

use std::sync::LazyLock;

use abc_plan::CategoricalFeatures;
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{Mlp, serialization, sigmoid};

const MAGIC: &[u8; 8] = b"abcguess";
const EMBEDDED: &[u8] = include_bytes!("../../../models/default.abcpredictor");

#[derive(Serialize, Deserialize)]
pub struct ProfilePredictor {
    pub branches: Classifier,
    pub hotness: Classifier,
}

impl ProfilePredictor {
    pub fn embedded() -> &'static ProfilePredictor {
        static PREDICTOR: LazyLock<ProfilePredictor> = LazyLock::new(|| {
            serialization::decode_file(MAGIC, EMBEDDED).expect("the built-in predictor is valid")
        });
        &PREDICTOR
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        serialization::encode_file(MAGIC, self)
    }
}

/// A binary classifier over categorical features.
#[derive(Serialize, Deserialize)]
pub struct Classifier {
    pub vocabulary: Vocabulary,
    /// Maps the multi-hot encoding of the features to log-odds.
    pub network: Mlp,
}

impl Classifier {
    pub fn predict_probability(&self, features: &CategoricalFeatures) -> f32 {
        sigmoid(self.network.forward(&self.vocabulary.encode(features)).output[0])
    }
}

/// The sorted CRC-32 hashes of the tokens that a classifier was trained on.
#[derive(Serialize, Deserialize)]
pub struct Vocabulary(Vec<u32>);

impl Vocabulary {
    pub fn from_features<'a>(tokens: impl Iterator<Item = &'a str>) -> Vocabulary {
        let mut hashes: Vec<u32> = tokens.map(|token| crc32fast::hash(token.as_bytes())).collect();
        hashes.sort_unstable();
        Vocabulary(hashes)
    }

    /// The multi-hot encoding of `features`. Unknown tokens are ignored.
    pub fn encode(&self, features: &CategoricalFeatures) -> Vec<f32> {
        let mut input = vec![0.0; self.0.len()];
        for token in features.iter() {
            if let Ok(index) = self.0.binary_search(&crc32fast::hash(token.as_bytes())) {
                input[index] = 1.0;
            }
        }
        input
    }
}
