//! Products along paths, and their prediction from the log-signature.

use lievae_reference::nalgebra::dmatrix;
use lievae_reference::*;

use crate::{Matrix, assert_close, scattered};

#[test]
fn each_level_of_the_log_signature_gains_an_order() -> Result<(), Error> {
    let (generators, points) = (
        [0, 1, 2].map(|seed| scattered(4, seed)),
        scattered(6, 3).columns(0, 3).into_owned(),
    );
    let straight = group_element(&generators, (points.row(5) - points.row(0)).as_slice())?;
    assert_close(
        &path_defect(&generators, &points)?,
        &(path_product(&generators, &points)? - straight),
        2.0,
    );
    for level in 1..=3 {
        let errors = batch([1e-3, 1e-4], |size| {
            let points = &points * size;
            let predicted = LogSignature::new(&points)?.predicted_defect(&generators, level)?;
            Ok((predicted - path_defect(&generators, &points)?).norm())
        })?;
        assert!(((errors[0] / errors[1]).log10() - (level + 1) as f64).abs() < 0.01);
    }
    Ok(())
}

#[test]
fn the_prediction_at_one_corner_is_the_truncated_bch_series() -> Result<(), Error> {
    let generators @ [x, y] = &[0, 1].map(|seed| scattered(4, seed));
    let signature = LogSignature::new(&dmatrix![0.0, 0.0; 1.0, 0.0; 1.0, 1.0])?;
    for level in 1..=3 {
        let expected = expm(&bch(x, y, level)?)? - expm(&(x + y))?;
        assert_close(
            &signature.predicted_defect(generators, level)?,
            &expected,
            2.0_f64.exp(),
        );
    }
    Ok(())
}

#[test]
fn a_path_of_too_many_coordinates_is_refused() {
    let (size, max) = (513, 512);
    assert_eq!(
        LogSignature::new(&Matrix::zeros(1, size)).err(),
        Some(Error::Size { size, max })
    );
}
