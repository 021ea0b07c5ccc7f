//! The plain operators, on cases small enough to work out on paper.

use lievae_reference::vae::*;
use num_traits::Zero;

use crate::assert_close;
use crate::networks::draw;

fn counting(shape: &[usize]) -> Tensor<f64> {
    Tensor::new(
        shape,
        (0..shape.iter().product())
            .map(|i: usize| i as f64)
            .collect(),
    )
}

#[test]
fn permute_takes_axis_k_from_the_kth_named_axis() {
    let moved = permute(&counting(&[2, 1, 3]), &[2, 0, 1]);
    assert_eq!(
        moved,
        Tensor::new(&[3, 2, 1], vec![0.0, 3.0, 1.0, 4.0, 2.0, 5.0])
    );
}

#[test]
fn matmul_pairs_the_matrices_of_two_batches() {
    let product = matmul(&counting(&[2, 1, 2]), &counting(&[2, 2, 2]));
    assert_eq!(product, Tensor::new(&[2, 1, 2], vec![2.0, 3.0, 26.0, 31.0]));
}

#[test]
#[should_panic(expected = "cannot multiply")]
fn matmul_refuses_inner_sizes_that_differ() {
    matmul(&counting(&[2, 2]), &counting(&[3, 2]));
}

#[test]
#[should_panic(expected = "must name each")]
fn permute_refuses_an_axis_named_twice() {
    permute(&counting(&[2, 2]), &[0, 0]);
}

#[test]
fn a_dual_number_is_zero_only_if_its_derivative_is_too() {
    let all = [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0)].map(|(v, d)| Dual::new(v, d));
    assert_eq!(all.map(|x| x.is_zero()), [true, false, false]);
}

#[test]
fn conv2d_pads_an_odd_image_only_at_the_top_and_left() {
    // Pixels 0 to 8 meet the kernel's entries 5, 6, 7, 9, 10, 11, 13, 14 and 15.
    let out = conv2d(&counting(&[1, 1, 3, 3]), &counting(&[1, 1, 4, 4]));
    assert_eq!(out, Tensor::new(&[1, 1, 1, 1], vec![438.0]));
}

#[test]
fn conv_transpose2d_is_the_adjoint_of_conv2d() {
    let integers = |name, shape: &[usize]| draw(name, shape).map(|x| (9.0 * x).round());
    let (x, y) = (integers("x", &[2, 3, 4, 6]), integers("y", &[2, 5, 2, 3]));
    let w = integers("w", &[5, 3, 4, 4]);
    let dot = |a: &Tensor<f64>, b| a.zip(b, |a, b: f64| a * b).data.iter().sum::<f64>();
    assert_eq!(dot(&conv2d(&x, &w), &y), dot(&conv_transpose2d(&y, &w), &x));
}

#[test]
fn expm_of_a_plane_generator_is_a_rotation() {
    for angle in [1e-9, 1.0, 100.0_f64] {
        let generator = Tensor::new(&[2, 2], vec![0.0, -1.0, 1.0, 0.0]);
        let sine = expm(&generator.map(|x| Dual::new(angle * x, x))).data[2];
        let tolerance = 8.0 * f64::EPSILON * angle.max(1.0);
        assert_close(sine.value, angle.sin(), tolerance);
        assert_close(sine.derivative, angle.cos(), tolerance);
    }
}

#[test]
fn activations_keep_their_tails_and_relu_is_flat_at_zero() {
    let at = |x| Dual::new(x, 1.0);
    assert_eq!(relu(at(0.0)), Dual::new(0.0, 0.0));
    assert_eq!(softplus(at(1e3)), Dual::new(1e3, 1.0));
    assert_eq!(sigmoid(at(-1e3)), Dual::new(0.0, 0.0));
    assert_close(
        sigmoid(at(50.0)).derivative,
        (-50.0).exp(),
        4.0 * f64::EPSILON,
    );
}
