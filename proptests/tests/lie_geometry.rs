//! The propositions of CLG-VAE (Zhu, Xu and Tao, 2021), and Theorem 1 of Dehdarirad et al.

use std::f64::consts::TAU;

use lievae_proptests::*;
use lievae_reference::nalgebra::{DMatrix, DVector};
use lievae_reference::vae::{self, Dual, Tensor, sigmoid};
use lievae_reference::*;
use proptest::prelude::*;

type Matrix = DMatrix<f64>;

const COLUMNS: usize = 2;
const PIXELS: usize = 7;

/// Three generators that act on a state, which the decoder sigmoid(W vec(s)) shows.
#[derive(Debug)]
struct Scene {
    generators: [Matrix; 3],
    t: Vec<f64>,
    e_s: Matrix,
    w: Matrix,
}

fn scene() -> impl Strategy<Value = Scene> {
    let parts = |n| {
        (
            algebra_elements(n..=n),
            coordinates(3),
            matrix(n, COLUMNS),
            matrix(PIXELS, n * COLUMNS),
        )
    };
    (2..=6_usize)
        .prop_flat_map(parts)
        .prop_map(|(generators, t, e_s, w)| Scene {
            generators: generators.map(|a| a / 3.0),
            t,
            e_s,
            w,
        })
}

/// The entries row by row.
fn vec(a: &Matrix) -> DVector<f64> {
    DVector::from_column_slice(a.transpose().as_slice())
}

/// e to the power Σ ‖A_j‖, which bounds ‖G(t)‖₂ for coordinates in [−1, 1].
fn growth(generators: &[Matrix]) -> f64 {
    generators.iter().map(Matrix::norm).sum::<f64>().exp()
}

impl Decoder for Scene {
    fn decode(&self, state: &Matrix) -> Result<DVector<f64>, Error> {
        Ok((&self.w * vec(state)).map(sigmoid))
    }

    fn jvp(&self, state: &Matrix, direction: &Matrix) -> Result<DVector<f64>, Error> {
        let slopes = (&self.w * vec(state)).map(|x| sigmoid(x) * sigmoid(-x));
        Ok(slopes.component_mul(&(&self.w * vec(direction))))
    }
}

impl Scene {
    fn state(&self, t: &[f64]) -> Result<Matrix, Error> {
        Ok(group_element(&self.generators, t)? * &self.e_s)
    }

    /// A bound on ‖W vec(G(t) e_s)‖. Each derivative by t_j multiplies it by ‖A_j‖ at most.
    fn reach(&self) -> f64 {
        self.w.norm() * growth(&self.generators) * self.e_s.norm()
    }

    /// ∂x̂/∂t_j by dual numbers, with none of the geometry under test.
    fn decoded_derivative(&self, j: usize) -> DVector<f64> {
        let constant =
            |a: &Matrix| Tensor::from_fn(&[a.nrows(), a.ncols()], |i| Dual::from(a[(i[0], i[1])]));
        let sum: Matrix = self
            .generators
            .iter()
            .zip(&self.t)
            .map(|(a, &t)| a * t)
            .sum();
        let moving = constant(&sum).zip(&constant(&self.generators[j]), |a, e| {
            Dual::new(a.value, e.value)
        });
        let state = vae::matmul(&vae::expm(&moving), &constant(&self.e_s));
        let logits = vae::matmul(
            &constant(&self.w),
            &vae::reshape(&state, &[self.e_s.len(), 1]),
        );
        logits.map(|logit| sigmoid(logit).derivative).data.into()
    }
}

proptest! {
    #![proptest_config(config(1024))]

    #[test]
    fn commuting_generators_split_the_exponential(
        a in algebra_element(1..=12),
        t in coordinates(3),
    ) {
        let a = a / 3.0;
        let generators = [a.clone(), &a * &a, expm1(&-&a)?];
        let factor = |j: usize| expm(&(&generators[j] * t[j]));
        let bound = roundoff(a.nrows()) * growth(&generators);
        let product = factor(0)? * factor(1)? * factor(2)?;
        prop_assert_close!(group_element(&generators, &t)?, product, bound);
    }

    #[test]
    fn generators_with_zero_products_have_no_mixed_derivatives(
        [dense, basis] in algebra_elements(3..=12),
        t in coordinates(3),
        others in coordinates(2),
    ) {
        // Blocks on disjoint indices, in a rotated basis, have A_i A_j = 0. ∂²G/∂t_i∂t_j = 0 then
        // says that ∂G/∂t_0 does not move with t_1 or t_2.
        let (n, rotation) = (dense.nrows(), expm(&(&basis - basis.transpose()))?);
        let generators = [0, 1, 2].map(|j| {
            let block = dense.map_with_location(|r, c, x| x * f64::from(r % 3 == j && c % 3 == j));
            &rotation * block * rotation.transpose()
        });
        let by_t_0 = |t: &[f64]| {
            let jacobian = state_jacobian_by_t(&generators, t, &Matrix::identity(n, n));
            jacobian.map(|z| z.columns(0, 1).into_owned())
        };
        let bound = roundoff(n) * (1.0 + basis.norm()) * growth(&generators) * generators[0].norm();
        prop_assert_close!(by_t_0(&t)?, by_t_0(&[t[0], others[0], others[1]])?, bound);
    }

    #[test]
    fn u_is_the_largest_singular_value_of_the_two_decoded_derivatives(
        scene in scene(),
        (i, j) in prop::sample::select(vec![(0, 1), (0, 2), (2, 1)]),
    ) {
        let Scene { generators, t, e_s, .. } = &scene;
        let derivatives = Matrix::from_columns(&[i, j].map(|k| scene.decoded_derivative(k)));
        let sigma = derivatives.singular_values().max();
        let z = state_jacobian_by_t(generators, t, e_s)?;
        let through_m = z.transpose() * pullback_metric(&scene, &scene.state(t)?)? * &z;
        // A metric holds squares, so its rounding errors are those of U².
        let speed = scene.reach() * generators[i].norm().hypot(generators[j].norm());
        let bound = roundoff(e_s.nrows()) * speed * speed;
        for metric in [through_m, latent_metric(&scene, generators, t, e_s)?] {
            prop_assert_close!(pair_uncertainty(&metric, i, j)?.powi(2), sigma * sigma, bound);
        }
    }

    #[test]
    fn u_bounds_the_decoded_change(scene in scene(), angle in 0.0..TAU) {
        let Scene { generators, t, e_s, .. } = &scene;
        let u = pair_uncertainty(&latent_metric(&scene, generators, t, e_s)?, 0, 1)?;
        let h = f64::EPSILON.sqrt();
        let moved = [t[0] + h * angle.cos(), t[1] + h * angle.sin(), t[2]];
        let image = |t| scene.decode(&scene.state(t)?);
        // Taylor's remainder, from |σ′| ≤ 1 and |σ″| ≤ 1.
        let (rate, reach) = (generators[0].norm() + generators[1].norm(), scene.reach());
        let remainder = (h * rate).powi(2) * (reach + reach * reach) / 2.0;
        let bound = h * u + remainder + roundoff(e_s.nrows()) * (1.0 + reach);
        prop_assert_close!(image(&moved)?.as_slice(), image(t)?.as_slice(), bound);
    }

    #[test]
    fn the_decoded_order_swap_is_its_textbook_formula(scene in scene()) {
        let ([x, y, _], e_s) = (&scene.generators, &scene.e_s);
        let (a, b) = (expm(x)?, expm(y)?);
        let textbook = (scene.decode(&(&a * &b * e_s))? - scene.decode(&(&b * &a * e_s))?).norm();
        let bound = roundoff(e_s.nrows()) * (1.0 + scene.reach());
        prop_assert_close!(decoded_order_swap(&scene, x, y, e_s)?, textbook, bound);
    }
}
