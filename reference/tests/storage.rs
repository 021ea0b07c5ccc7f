//! The logarithm, the adjoint actions, the algebra, the paths and the geometry on `f32`, fixed sizes
//! and strided views. `proptests/tests/lie_identities.rs` does the same for the exponentials.

use lievae_reference::nalgebra::allocator::Allocator;
use lievae_reference::nalgebra::{
    DMatrix, DVector, DefaultAllocator, Dim, Matrix, Matrix3, Storage,
};
use lievae_reference::*;

/// Squares each entry of the state.
struct Squares;

impl<T: Real> Decoder<T> for Squares {
    fn decode(&self, state: &DMatrix<T>) -> Result<DVector<T>, Error> {
        Ok(self.jvp(state, state)? * T::nearest(0.5))
    }

    fn jvp(&self, state: &DMatrix<T>, direction: &DMatrix<T>) -> Result<DVector<T>, Error> {
        let image = state.component_mul(direction) * T::nearest(2.0);
        Ok(DVector::from_column_slice(image.as_slice()))
    }
}

/// Each function's result for three 3×3 matrices, of which the first is near I.
fn results<T: Real, D: Dim>(
    all @ [g, x, y]: &[Matrix<T, D, D, impl Storage<T, D, D>>; 3],
) -> Result<Vec<DVector<f64>>, Error>
where
    DefaultAllocator: Allocator<D, D>,
{
    let t = [0.5, -0.25, 1.0].map(T::nearest);
    let algebra = LieAlgebra::new(all, 1e-4)?;
    let numbers = [
        expm_condition(g)?,
        bch_remainder_bound(x, y, 3)?,
        pair_uncertainty(g, 0, 2)?,
        decoded_order_swap(&Squares, x, y, g)?,
    ];
    Ok(vec![
        wide(&numbers),
        wide(logm(g)?.as_slice()),
        wide(logm_frechet(g, x)?.1.as_slice()),
        wide(logm_adjoint(g, x)?.as_slice()),
        wide(expm_adjoint(g, x)?.as_slice()),
        wide(ad(x)?.as_slice()),
        wide(group_ad(g)?.as_slice()),
        wide(conjugate(g, x)?.as_slice()),
        wide(dexp(g, x)?.as_slice()),
        wide(dexp_inverse(g, x)?.as_slice()),
        wide(LyndonSeries::new(5)?.evaluate(x, y)?.as_slice()),
        wide(algebra.killing_form()?.as_slice()),
        wide(algebra.coordinates(x)?.as_slice()),
        wide(algebra.group_ad(g)?.as_slice()),
        wide(path_product(all, x)?.as_slice()),
        wide(path_defect(all, x)?.as_slice()),
        wide(LogSignature::new(x)?.predicted_defect(all, 3)?.as_slice()),
        wide(group_element(all, &t)?.as_slice()),
        wide(state_jacobian_by_t(all, &t, g)?.as_slice()),
        wide(pullback_metric(&Squares, g)?.as_slice()),
        wide(jacobian_metric(g)?.as_slice()),
        wide(latent_metric(&Squares, all, &t, g)?.as_slice()),
    ])
}

fn wide<T: Real>(entries: &[T]) -> DVector<f64> {
    DVector::from_iterator(entries.len(), entries.iter().map(|&x| x.into()))
}

#[test]
fn every_storage_and_type_agrees_with_dynamic_f64() -> Result<(), Error> {
    for seed in 0..20 {
        let parents = [0, 1, 2].map(|k| {
            DMatrix::from_fn(7, 9, |i, j| {
                let noise = ((1 + i + 7 * j + 63 * (k + 3 * seed)) as f32).powi(2).sin() / 6.0;
                f64::from(noise + f32::from(k == 0 && 3 * i == 2 * j))
            })
        });
        let views = parents
            .each_ref()
            .map(|a| a.view_with_steps((0, 0), (3, 3), (1, 2)));
        let owned = views.map(|a| DMatrix::from_fn(3, 3, |i, j| a[(i, j)]));
        let fixed = views.map(|a| Matrix3::from_fn(|i, j| a[(i, j)]));
        let expected = results(&owned)?;
        assert_eq!(results(&views)?, expected);
        assert_eq!(results(&fixed)?, expected);
        let narrow = results(&fixed.map(Matrix3::cast::<f32>))?;
        for (k, (found, expected)) in narrow.iter().zip(&expected).enumerate() {
            // Every norm is near 1, so that each function is well conditioned.
            let error = (found - expected).norm() / expected.norm();
            assert!(
                error < 32.0 * f64::from(f32::EPSILON),
                "result {k}: {error:e}"
            );
        }
    }
    Ok(())
}
