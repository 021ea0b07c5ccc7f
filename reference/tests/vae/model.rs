//! What the PyTorch values do not reach: odd sizes, several variables, zero norms, bad parameters.

use lievae_reference::nalgebra::DMatrix;
use lievae_reference::vae::{Dual, Hinge, Scalar, Settings, Step, Tensor, Vae};
use lievae_reference::{Decoder, Error, decoded_order_swap, group_element, latent_metric};

use crate::assert_close;
use crate::networks::{Network, Parameters, draw, with_direction};

/// A step whose hinge is Eq 5 itself, so that its derivative is that of its value.
fn step<T: Scalar>(network: &Network, parameters: Parameters<T>) -> Step<T> {
    let (images, noise) = network.batch(false);
    let hinge = Hinge {
        c: 50.0,
        decay: 0.0,
        samples: 4,
        d_bar: vec![0.0; 3],
        delta_bar: vec![0.0; 3],
    };
    let vae = Vae::new(network.settings.clone(), parameters).unwrap();
    vae.step(&images, &noise, Some(&hinge))
}

#[test]
fn dual_numbers_agree_with_central_differences() {
    let network = Network::tiny();
    // The straight-through code has a derivative by the discrete encoder that its value lacks.
    let moving = with_direction(&network.parameters(), |name| !name.starts_with("discrete"));
    let h = 1e-7;
    let [ahead, behind] = [h, -h].map(|h| {
        let shift = |x: &Tensor<Dual>| x.map(|x| x.value + h * x.derivative);
        step(
            &network,
            moving
                .iter()
                .map(|(name, x)| (name.clone(), shift(x)))
                .collect(),
        )
        .terms
    });
    for (name, term) in step(&network, moving).terms {
        assert!(term.value > 0.0, "{name} takes no part");
        assert_close(
            term.derivative,
            (ahead[name] - behind[name]) / (2.0 * h),
            1e-6,
        );
    }
}

#[test]
fn an_odd_size_is_the_padded_size_with_zeros_and_a_crop() {
    let (odd, mut padded) = (Network::tiny(), Network::tiny());
    (padded.settings.height, padded.settings.width) = (8, 12);
    let (images, _) = odd.batch::<f64>(false);
    let [odd, padded] =
        [odd, padded].map(|n| Vae::new(n.settings.clone(), n.parameters()).unwrap());
    let pad = |i: &[usize]| {
        if i[2] < 7 && i[3] < 10 {
            images.at(i)
        } else {
            0.0
        }
    };
    assert_eq!(
        odd.encode(&images),
        padded.encode(&Tensor::from_fn(&[4, 2, 8, 12], pad))
    );

    let (t, code) = (draw("t", &[1, 3]), draw("code", &[1, 5]));
    let whole = padded.decode(&t, &code);
    assert_eq!(
        odd.decode(&t, &code),
        Tensor::from_fn(&[1, 2, 7, 10], |i| whole.at(i))
    );
}

#[test]
fn discrete_terms_are_means_over_the_variables() {
    let network = Network::tiny();
    let mut parameters = network.parameters();
    let mut set = |name: &str, data: &[f64]| {
        let target = &mut parameters.get_mut(name).unwrap().data;
        target.fill(0.0);
        target[..data.len()].copy_from_slice(data);
    };
    // Q is uniform, the posterior is (¾, ¼) and uniform, and only the first two rows are not zero.
    set("predictor.out.weight", &[]);
    set("predictor.out.bias", &[]);
    set("discrete_encoder.out.weight", &[]);
    set("discrete_encoder.out.bias", &[3.0.ln()]);
    set("embedding.table", &[1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0]);
    let terms = step(&network, parameters).terms;
    let tolerance = 32.0 * f64::EPSILON;
    assert_close(terms["mi"], (2.0.ln() + 3.0.ln()) / 2.0, tolerance);
    assert_close(terms["usage"], (4.0 / 3.0).ln() / 4.0, tolerance);
    assert_close(terms["rec_shape"], 0.25 / 5.0 / 2.0, tolerance);
    assert_close(terms["shape_sep"], 0.5 / 2.0, tolerance);
}

#[test]
fn the_diagnostics_of_zero_generators_have_zero_derivatives() {
    let network = Network::tiny();
    let mut parameters = network.parameters();
    parameters.get_mut("generators").unwrap().data.fill(0.0);
    let step = step(&network, with_direction(&parameters, |_| true));
    assert_eq!([step.d, step.delta], [[Dual::default(); 3]; 2]);
}

#[test]
fn a_missing_misshapen_or_unknown_parameter_is_named() {
    let network = Network::tiny();
    let blamed = |parameters| match Vae::<f64>::new(network.settings.clone(), parameters) {
        Err(Error::Model { name, .. }) => name,
        other => panic!("expected an error, found {other:?}"),
    };
    for name in network
        .parameters()
        .keys()
        .map(String::as_str)
        .chain(["stray"])
    {
        let mut parameters = network.parameters();
        parameters.insert(name.into(), draw(name, &[1; 5]));
        assert_eq!(blamed(parameters), name);
    }
    let mut parameters = network.parameters();
    parameters.remove("predictor.out.bias");
    assert_eq!(blamed(parameters), "predictor.out.bias");
}

#[test]
fn a_wrong_or_empty_axis_and_a_setting_of_zero_are_named() {
    let blamed = |change: &dyn Fn(&mut Settings, &mut Parameters<f64>)| {
        let (mut settings, mut parameters) =
            (Network::tiny().settings, Network::tiny().parameters());
        change(&mut settings, &mut parameters);
        match Vae::new(settings, parameters) {
            Err(Error::Model { name, .. }) => name,
            other => panic!("expected an error, found {other:?}"),
        }
    };
    for (name, shape) in [("predictor.out.bias", &[4][..]), ("generators", &[0, 3, 3])] {
        assert_eq!(
            blamed(&|_, all| drop(all.insert(name.into(), draw(name, shape)))),
            name
        );
    }
    assert_eq!(blamed(&|s, _| s.height = 0), "height");
    assert_eq!(blamed(&|s, _| s.width = 0), "width");
    assert_eq!(blamed(&|s, _| s.categories = vec![5, 0]), "categories");
    assert_eq!(blamed(&|s, _| s.tau = 0.0), "tau");
}

#[test]
fn a_tie_between_categories_goes_to_the_first() {
    let network = Network::tiny();
    let mut parameters = network.parameters();
    for name in ["discrete_encoder.out.weight", "discrete_encoder.out.bias"] {
        parameters.get_mut(name).unwrap().data.fill(0.0);
    }
    let vae = Vae::new(network.settings.clone(), parameters).unwrap();
    let (images, mut noise) = network.batch::<f64>(false);
    let [tied, first] = [0.0, 1.0].map(|lead| {
        // The two variables begin at columns 0 and 2.
        noise.gumbel = Tensor::from_fn(&[4, 5], |i| lead * f64::from(i[1] == 0 || i[1] == 2));
        vae.step(&images, &noise, None).terms["recon"]
    });
    assert_eq!(tied, first);
}

/// The tiny model's generators, and a state for them.
fn generators_and_state(parameters: &Parameters<f64>) -> (Vec<DMatrix<f64>>, DMatrix<f64>) {
    let each = parameters["generators"].data.chunks(9);
    let generators = each.map(|entries| DMatrix::from_row_slice(3, 3, entries));
    (
        generators.collect(),
        DMatrix::from_row_slice(3, 2, &draw("state", &[6]).data),
    )
}

#[test]
fn the_geometry_of_the_decoder_gives_the_models_own_order_swap() {
    let network = Network::tiny();
    let (a, state) = generators_and_state(&network.parameters());
    let vae = Vae::new(network.settings.clone(), network.parameters()).unwrap();
    let t = Tensor::new(&[1, 3], vec![0.7, -1.1, 0.4]);
    let (_, delta) = vae.pair_diagnostics(&t, &draw("state", &[1, 3, 2]), 1);
    let found = decoded_order_swap(&vae, &(&a[0] * 0.7), &(&a[2] * 0.4), &state).unwrap();
    assert_close(found, delta[1], 1e-13);
    assert!(matches!(
        Decoder::decode(&vae, &a[0]),
        Err(Error::Shape { .. })
    ));
}

#[test]
fn the_latent_metric_is_the_squared_speed_of_the_models_image() {
    let network = Network::tiny();
    let (a, e_s) = generators_and_state(&network.parameters());
    let vae = Vae::new(network.settings.clone(), network.parameters()).unwrap();
    let image =
        |t| Decoder::decode(&vae, &(group_element(&a, &[0.7, t, 0.4]).unwrap() * &e_s)).unwrap();
    let h = 1e-6;
    let velocity = (image(-1.1 + h) - image(-1.1 - h)) / (2.0 * h);
    let metric = latent_metric(&vae, &a, &[0.7, -1.1, 0.4], &e_s).unwrap();
    assert_close(metric[(1, 1)], velocity.norm_squared(), 1e-8);
}
