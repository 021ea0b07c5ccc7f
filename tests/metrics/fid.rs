//! Inception with random weights, and the distance, held to the values that agreement.py stores from timm,
//! pytorch-fid and SciPy.

use std::collections::BTreeMap;
use std::path::Path;

use lievae::Array;
use lievae::data::ImageShape;
use lievae::metrics::{Inception, Moments, Variant};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::de::DeserializeOwned;

use crate::uniform;

fn stored<T: DeserializeOwned>(key: &str) -> T {
    let mut all: serde_json::Value = serde_json::from_str(include_str!("inception.json")).unwrap();
    serde_json::from_value(all[key].take()).unwrap()
}

/// Random weights that keep the features near 1, with a classifier of this size.
pub fn weights(classes: usize) -> BTreeMap<String, Array> {
    let mut weights = BTreeMap::from([("fc.weight".into(), Array::zeros(&[classes, 2048]))]);
    for (k, (name, shape)) in (0..).zip(stored::<BTreeMap<String, String>>("layers")) {
        let shape: Vec<usize> = shape.split(' ').map(|size| size.parse().unwrap()).collect();
        let bound = 0.9 * (6.0 / shape[1..].iter().product::<usize>() as f64).sqrt();
        let filters = Array::from_fn(&shape, |i| ((2.0 * uniform(k, i) - 1.0) * bound) as f32);
        weights.insert(format!("{name}.conv.weight"), filters);
        let parts = [
            ("weight", 0.5),
            ("bias", -0.5),
            ("running_mean", -0.5),
            ("running_var", 0.5),
        ];
        for (j, (part, offset)) in (1..).zip(parts) {
            let values = Array::from_fn(&shape[..1], |i| (uniform(100 * j + k, i) + offset) as f32);
            weights.insert(format!("{name}.bn.{part}"), values);
        }
    }
    weights
}

pub fn save(weights: &BTreeMap<String, Array>, path: &Path) {
    let views = weights.iter().map(|(name, array)| {
        let view = TensorView::new(
            Dtype::F32,
            array.shape.clone(),
            bytemuck::cast_slice(&array.data),
        );
        (name, view.unwrap())
    });
    safetensors::serialize_to_file(views, None, path).unwrap();
}

#[test]
fn both_variants_give_the_features_of_their_peers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    let shape = ImageShape {
        height: 9,
        width: 14,
        channels: 3,
    };
    let pixels: Vec<_> = (0..2 * shape.bytes())
        .map(|k| (uniform(7, k) * 256.0) as u8)
        .collect();
    for (name, variant, classes) in [
        ("torchvision", Variant::Torchvision, 1000),
        ("pytorch-fid", Variant::PytorchFid, 1008),
    ] {
        save(&weights(classes), &path);
        let inception = Inception::open(&path).unwrap();
        assert_eq!(inception.provenance().variant, variant);
        let features = inception.features(&pixels, shape).unwrap();
        assert_eq!(features.shape, [2, 2048]);
        for (found, expected) in features
            .data
            .iter()
            .step_by(67)
            .zip(stored::<Vec<f32>>(name))
        {
            assert!(
                (found - expected).abs() < 1e-3,
                "{name}: {found} {expected}"
            );
        }
    }
}

#[test]
fn wrong_weights_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("weights.safetensors");
    let refused = |words: &str| {
        let error = Inception::open(&path).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    };
    std::fs::write(&path, b"PK\x03\x04, as torch.save writes").unwrap();
    refused("convert a .pth");
    let mut few = BTreeMap::new();
    for (name, shape, words) in [
        ("other", &[1][..], "no `fc.weight`"),
        ("fc.weight", &[1008, 2048], "no `Conv2d_1a_3x3.conv.weight`"),
        (
            "Conv2d_1a_3x3.conv.weight",
            &[3, 3, 3, 32],
            "[32, 3, 3, 3] is needed",
        ),
    ] {
        few.insert(name.into(), Array::zeros(shape));
        save(&few, &path);
        refused(words);
    }
}

/// Taken in seven rows at a time.
fn moments(rows: usize, width: usize, entry: impl Fn(usize, usize) -> f64) -> Moments {
    let all = Array::from_fn(&[rows, width], |k| entry(k, k % width) as f32);
    let mut moments = Moments::default();
    for start in (0..rows).step_by(7) {
        moments.add(&all.rows(start..rows.min(start + 7))).unwrap();
    }
    moments
}

#[test]
fn the_distance_is_that_of_scipy() {
    for (n, m, d, expected) in stored::<Vec<(usize, usize, usize, f64)>>("distances") {
        let a = moments(n, d, |k, j| uniform(1, k) * (j + 1) as f64);
        let b = moments(m, d, |k, _| uniform(2, k).powi(2) * d as f64);
        for found in [a.distance(&b).unwrap(), b.distance(&a).unwrap()] {
            // The features are rounded to f32, and SciPy has each zero's root only to √ε.
            assert!((found / expected - 1.0).abs() < 1e-6, "{found} {expected}");
        }
    }
}

/// Some features are dead and some are copies, as rectified ones are, so each covariance is singular.
#[test]
fn scaling_by_two_gives_the_known_distance_and_no_change_gives_zero() {
    for (rows, width) in [(2, 30), (20, 30), (500, 30), (1500, 300)] {
        let entry = |k: usize, j: usize| match j % 5 {
            0 => 0.0,
            1 => uniform(3, k - j),
            2 => 0.75,
            _ => uniform(3, k),
        };
        let same = moments(rows, width, entry);
        let reversed = moments(rows, width, |k, j| {
            entry((rows - 1 - k / width) * width + j, j)
        });
        assert_eq!(same.distance(&same).unwrap(), 0.0);
        assert_eq!(same.distance(&reversed).unwrap(), 0.0);

        // From X to 2X it is ‖μ‖² + tr Σ.
        let of_column = |j: usize| {
            let values = || (0..rows).map(|i| entry(i * width + j, j));
            let mean = values().sum::<f64>() / rows as f64;
            mean * mean + values().map(|x| (x - mean).powi(2)).sum::<f64>() / (rows - 1) as f64
        };
        let expected: f64 = (0..width).map(of_column).sum();
        let found = same
            .distance(&moments(rows, width, |k, j| 2.0 * entry(k, j)))
            .unwrap();
        assert!((found / expected - 1.0).abs() < 1e-12, "{found} {expected}");
    }
}

#[test]
fn too_few_or_unlike_features_are_refused() {
    let mut three = moments(5, 3, |k, _| k as f64);
    assert!(three.distance(&moments(1, 3, |_, _| 0.0)).is_err());
    assert!(three.distance(&moments(5, 4, |_, _| 0.0)).is_err());
    assert!(three.add(&Array::zeros(&[2, 4])).is_err());
    assert!(
        three
            .add(&Array::new(&[1, 3], vec![0.0, f32::NAN, 0.0]))
            .is_err()
    );
}
