//! Each image's uncertainty, and paths.

use lievae::data::{Dataset, InMemory};
use lievae::diagnostics::{Corrupted, Corruption, Options, Path};
use lievae::reference::{expm, group_element};
use lievae::selfcheck::channels_first;
use lievae::{Device, Error};

use crate::planted::*;

#[test]
fn an_images_numbers_and_map_match_the_reference() {
    let (trained, data) = (random(4), images(12));
    let (mut model, exact) = (trained.on(Device::default()).unwrap(), Exact::new(&trained));
    let diagnosis = model.diagnose(&data, &Options::default()).unwrap();
    let found = model.uncertainty(&data, &[9, 2], &diagnosis).unwrap();
    assert_eq!(found.maps.shape, [2, IMAGE.height, IMAGE.width]);
    for (row, score) in found.scores.iter().enumerate() {
        let point = exact.point(&data, [9, 2][row]);
        let image = |state| exact.image(&state);
        let mut squares = [0.0; IMAGE.height * IMAGE.width];
        for (i, j) in trained.settings.pairs() {
            let [a, b] = [i, j].map(|k| expm(&(&exact.generators[k] * point.t[k])).unwrap());
            let gaps = image(&a * &b * &point.state) - image(&b * &a * &point.state);
            for (k, gap) in gaps.iter().enumerate() {
                squares[k % squares.len()] += gap * gap / 6.0;
            }
        }
        let uncertainty = squares.iter().sum::<f64>().sqrt();
        for (&found, square) in found.maps.row(row).iter().zip(squares) {
            assert_agrees(found.into(), square.sqrt(), square.sqrt());
        }
        let variance = point.logvar.iter().map(|x| x.exp() / 4.0).sum();
        let output = image(group_element(&exact.generators, &point.t).unwrap() * &point.origin);
        let input: Vec<f64> = channels_first(&data, &[score.index]).data;
        let error = output
            .iter()
            .zip(input)
            .map(|(a, b)| f64::powi(a - b, 2))
            .sum();
        // The diagnosis drew its latents, but its scores are at the mean too.
        for score in [score, &diagnosis.scores[score.index]] {
            assert_agrees(score.uncertainty, uncertainty, uncertainty);
            assert_agrees(score.posterior_variance, variance, variance);
            assert_agrees(score.reconstruction_error, error, error);
        }
    }
}

#[test]
fn an_auroc_is_the_share_of_pairs_of_images_in_the_right_order() {
    let (mut model, data) = (random(3).on(Device::default()).unwrap(), images(10));
    let diagnosis = model.diagnose(&data, &AT_MEAN).unwrap();
    assert_agrees(
        model
            .detection(&diagnosis, &data, 10)
            .unwrap()
            .uncertainty
            .value,
        0.5,
        1.0,
    );
    for corruption in Corruption::ALL {
        let other = Corrupted(&data, corruption);
        let scores = model
            .uncertainty(&other, &Vec::from_iter(0..10), &diagnosis)
            .unwrap()
            .scores;
        let wins = scores.iter().flat_map(|new| {
            diagnosis
                .scores
                .iter()
                .filter(|known| new.uncertainty > known.uncertainty)
        });
        let found = model.detection(&diagnosis, &other, 99).unwrap();
        assert_agrees(found.uncertainty.value, wins.count() as f64 / 100.0, 1.0);
    }
}

#[test]
fn corruptions_do_what_they_say() {
    let bytes: Vec<_> = (0..IMAGE.bytes() as u8).collect();
    let data = InMemory::new(IMAGE, bytes.clone()).unwrap();
    let [noisy, occluded, inverted, wrapped] = Corruption::ALL.map(|corruption| {
        let mut pixels = vec![0; IMAGE.bytes()];
        Corrupted(&data, corruption).read(0, &mut pixels);
        pixels
    });
    let changed = |pixels: &[u8]| {
        pixels
            .chunks(3)
            .zip(bytes.chunks(3))
            .filter(|(a, b)| a != b)
            .count()
    };
    assert_eq!([changed(&noisy), changed(&occluded)], [56, 9]);
    assert_eq!([inverted[1], wrapped[0]], [254, (4 * 7 + 3) * 3]);
}

#[test]
fn a_paths_effect_matches_the_reference() {
    let (trained, data) = (random(3), images(2));
    let (mut model, exact) = (trained.on(Device::default()).unwrap(), Exact::new(&trained));
    let path: Path = "0:1, 1:-2 & 2:0.5, 0:0.5".parse().unwrap();
    let found = model.path_effect(&data, &[1], &path).unwrap();
    let group = |t: [f64; 3]| group_element(&exact.generators, &t).unwrap();
    let winding = group([1.0, 0.0, 0.0]) * group([0.0, -2.0, 0.5]) * group([0.5, 0.0, 0.0]);
    let ends = [winding, group([1.5, -2.0, 0.5])];
    let [a, b] = ends
        .each_ref()
        .map(|g| exact.image(&(g * exact.point(&data, 1).state)));
    assert_agrees(found.decoded.value, (a - b).norm(), found.decoded.value);
    assert_agrees(found.defect, (&ends[0] - &ends[1]).norm(), found.defect);
    assert_eq!(found.areas, [(0, 1, -0.5), (0, 2, 0.125)]);

    let error = model.path_effect(&data, &[0], &Path::square(0, 3, 1.0));
    assert!(matches!(error, Err(Error::Settings(_))));
    for text in ["", "0", "0:1,", "a:1", "0:nan", "-1:1"] {
        assert!(text.parse::<Path>().is_err(), "{text}");
    }
}

#[test]
fn a_loops_effect_and_its_predictions_errors_have_orders_2_3_and_4() {
    let (mut model, data) = (random(2).on(Device::default()).unwrap(), images(3));
    let [small, large] = [1e-3, 2e-3].map(|side| {
        let found = model
            .path_effect(&data, &[0, 1, 2], &Path::square(0, 1, side))
            .unwrap();
        [
            found.decoded,
            found.prediction_error[0],
            found.prediction_error[1],
        ]
    });
    for (k, order) in [2.0, 3.0, 4.0].into_iter().enumerate() {
        // The next order changes the slope by about the side.
        let slope = (large[k].value / small[k].value).log2();
        assert!((slope - order).abs() < 1e-2, "{slope}, not {order}");
    }
}
