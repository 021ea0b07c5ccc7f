//! The networks that models share. Parameters have PyTorch's names and layouts.

use lievae_backend::{Array, Tensor};

use super::{Init, Scope};
use crate::Settings;
use crate::data::ImageShape;

/// The sizes of the convolutional networks.
///
/// An image is padded with zeros, below and to the right, until every convolution can halve it, and
/// the decoder's result is cropped to match. So any size will do.
#[derive(Clone, Debug)]
pub struct Trunk {
    image: ImageShape,
    /// The channels of the image, and after each convolution.
    widths: Vec<usize>,
    hidden: usize,
}

impl Trunk {
    /// The networks that the settings give for images of this shape.
    pub fn new(settings: &Settings, image: ImageShape) -> Self {
        let halvings = image
            .height
            .max(image.width)
            .div_ceil(4)
            .next_power_of_two()
            .ilog2()
            .max(1);
        let usual = || {
            (0..halvings)
                .map(|layer| if layer < 2 { 32 } else { 64 })
                .collect()
        };
        let mut widths: Vec<_> = settings.conv_widths.clone().unwrap_or_else(usual);
        widths.insert(0, image.channels);
        Self {
            image,
            widths,
            hidden: settings.hidden,
        }
    }

    /// How many times smaller the innermost feature map is than the image.
    fn shrinkage(&self) -> usize {
        1 << (self.widths.len() - 1)
    }

    /// The innermost feature map, channels first as PyTorch flattens it.
    fn features(&self) -> [usize; 3] {
        let [height, width] =
            [self.image.height, self.image.width].map(|size| size.div_ceil(self.shrinkage()));
        [self.widths[self.widths.len() - 1], height, width]
    }
}

fn weight_and_bias<'g>(
    scope: &Scope<'g>,
    name: &str,
    shape: &[usize],
    outputs: usize,
) -> (Tensor<'g>, Tensor<'g>) {
    let weight = scope.parameter(&format!("{name}.weight"), shape, Init::Xavier);
    (
        weight,
        scope.parameter(
            &format!("{name}.bias"),
            &[outputs],
            Init::Given(Array::zeros(&[outputs])),
        ),
    )
}

/// Whether a parameter is the matrix of a layer, by PyTorch's way of naming those.
pub(crate) fn is_layer_weight(name: &str) -> bool {
    name.ends_with(".weight")
}

/// Whether a parameter is the bias of one of an [`ImageEncoder`]'s convolutions.
pub(crate) fn is_convolution_bias(name: &str) -> bool {
    name.contains(".conv.") && name.ends_with(".bias")
}

/// x·Wᵀ + b.
#[derive(Clone, Copy)]
pub struct Dense<'g> {
    /// W, outputs×inputs.
    pub weight: Tensor<'g>,
    /// b.
    pub bias: Tensor<'g>,
}

impl<'g> Dense<'g> {
    /// A layer with Xavier-uniform weights and zero biases.
    pub fn new(scope: &Scope<'g>, name: &str, inputs: usize, outputs: usize) -> Self {
        let (weight, bias) = weight_and_bias(scope, name, &[outputs, inputs], outputs);
        Self { weight, bias }
    }

    /// Applies the layer to each row.
    pub fn forward(&self, x: Tensor<'g>) -> Tensor<'g> {
        self.linear(x) + self.bias
    }

    fn linear(&self, x: Tensor<'g>) -> Tensor<'g> {
        x.flatten().linear(self.weight)
    }
}

/// From images to vectors: convolutions, then two dense layers, with ReLU between.
pub struct ImageEncoder<'g> {
    shrinkage: usize,
    convolutions: Vec<(Tensor<'g>, Tensor<'g>)>,
    hidden: Dense<'g>,
    out: Dense<'g>,
}

impl<'g> ImageEncoder<'g> {
    /// The encoder whose parameters' names start with `name`.
    pub fn new(scope: &Scope<'g>, name: &str, trunk: &Trunk, outputs: usize) -> Self {
        let convolution = |(k, io): (usize, &[usize])| {
            weight_and_bias(
                scope,
                &format!("{name}.conv.{k}"),
                &[io[1], io[0], 4, 4],
                io[1],
            )
        };
        Self {
            shrinkage: trunk.shrinkage(),
            convolutions: trunk
                .widths
                .windows(2)
                .enumerate()
                .map(convolution)
                .collect(),
            hidden: Dense::new(
                scope,
                &format!("{name}.hidden"),
                trunk.features().iter().product(),
                trunk.hidden,
            ),
            out: Dense::new(scope, &format!("{name}.out"), trunk.hidden, outputs),
        }
    }

    /// One row for each image.
    pub fn forward(&self, images: Tensor<'g>) -> Tensor<'g> {
        let pad = |x: Tensor<'g>, axis| {
            x.spread(
                axis,
                0..x.size(axis),
                x.size(axis).next_multiple_of(self.shrinkage),
            )
        };
        let mut x = pad(pad(images, 1), 2);
        for &(weight, bias) in &self.convolutions {
            x = (x.conv(weight) + bias).relu();
        }
        self.out
            .forward(self.hidden.forward(x.permute(&[0, 3, 1, 2])).relu())
    }
}

/// From states to images: two dense layers, then transposed convolutions, with ReLU between.
pub struct Decoder<'g> {
    trunk: Trunk,
    hidden: Dense<'g>,
    expand: Dense<'g>,
    deconvolutions: Vec<(Tensor<'g>, Tensor<'g>)>,
}

/// What passes through the decoder: a value, and perhaps its difference from a second value.
#[derive(Clone, Copy)]
struct Carried<'g> {
    value: Tensor<'g>,
    difference: Option<Tensor<'g>>,
}

impl<'g> Decoder<'g> {
    /// The decoder of states with `inputs` elements, whose parameters' names start with `name`.
    pub fn new(scope: &Scope<'g>, name: &str, trunk: &Trunk, inputs: usize) -> Self {
        let deconvolution = |(k, io): (usize, &[usize])| {
            weight_and_bias(
                scope,
                &format!("{name}.deconv.{k}"),
                &[io[1], io[0], 4, 4],
                io[0],
            )
        };
        Self {
            trunk: trunk.clone(),
            hidden: Dense::new(scope, &format!("{name}.hidden"), inputs, trunk.hidden),
            expand: Dense::new(
                scope,
                &format!("{name}.expand"),
                trunk.hidden,
                trunk.features().iter().product(),
            ),
            deconvolutions: trunk
                .widths
                .windows(2)
                .rev()
                .enumerate()
                .map(deconvolution)
                .collect(),
        }
    }

    /// The images before the sigmoid.
    pub fn logits(&self, states: Tensor<'g>) -> Tensor<'g> {
        self.carry(Carried {
            value: states,
            difference: None,
        })
        .value
    }

    /// |image(state + change) − image(state)| at each pixel.
    ///
    /// The difference is carried through the layers, and two images are never subtracted, so it
    /// keeps its relative accuracy however small the change is.
    pub fn distance(&self, states: Tensor<'g>, changes: Tensor<'g>) -> Tensor<'g> {
        let Carried {
            value: a,
            difference,
        } = self.carry(Carried {
            value: states,
            difference: Some(changes),
        });
        let delta = difference.expect("a difference went in");
        // σ(high) − σ(low) = −σ(high)·σ(−low)·expm1(low − high), in which nothing overflows.
        let b = a + delta;
        let (high, low) = (delta.if_positive(b, a), delta.if_positive(a, b));
        -(high.sigmoid() * (-low).sigmoid() * delta.if_positive(-delta, delta).exp_m1())
    }

    fn carry(&self, states: Carried<'g>) -> Carried<'g> {
        let ([channels, height, width], image) = (self.trunk.features(), self.trunk.image);
        let hidden = states
            .linear(|x| self.hidden.linear(x))
            .shift(self.hidden.bias);
        let expanded = hidden
            .relu()
            .linear(|x| self.expand.linear(x))
            .shift(self.expand.bias);
        let mut x = expanded.linear(|x| {
            x.reshape(&[x.size(0), channels, height, width])
                .permute(&[0, 2, 3, 1])
        });
        for &(weight, bias) in &self.deconvolutions {
            x = x.relu().linear(|x| x.conv_transpose(weight)).shift(bias);
        }
        x.linear(|x| x.take(1, 0..image.height).take(2, 0..image.width))
    }
}

impl<'g> Carried<'g> {
    fn linear(self, map: impl Fn(Tensor<'g>) -> Tensor<'g>) -> Self {
        Self {
            value: map(self.value),
            difference: self.difference.map(map),
        }
    }

    fn shift(self, bias: Tensor<'g>) -> Self {
        Self {
            value: self.value + bias,
            ..self
        }
    }

    /// relu(a + δ) − relu(a) by cases, so that neither it nor its gradient cancels.
    fn relu(self) -> Self {
        let value = self.value.relu();
        let by_cases = |delta: Tensor<'g>| {
            let other = self.value + delta;
            other.if_positive(value.if_positive(delta, other), -value)
        };
        Self {
            value,
            difference: self.difference.map(by_cases),
        }
    }
}
