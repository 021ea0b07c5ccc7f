//! The model's networks, each read from named parameters whose shapes it checks.

use std::collections::BTreeMap;

use nalgebra::{DMatrix, DVector};

use super::operators::{KERNEL, conv_transpose2d, conv2d};
use super::scalar::{Dual, Scalar, relu, sigmoid};
use super::tensor::{Tensor, reshape};
use crate::Error;
use crate::arguments::same_shape;

/// The parameters that no layer has taken yet.
pub(super) struct Parameters<T>(pub BTreeMap<String, Tensor<T>>);

impl<T> Parameters<T> {
    /// Takes a parameter out. In `shape`, `None` stands for any length but 0.
    pub fn take(&mut self, name: &str, shape: &[Option<usize>]) -> Result<Tensor<T>, Error> {
        let tensor = self
            .0
            .remove(name)
            .ok_or_else(|| invalid(name, "is missing"))?;
        let fits = |(&found, wanted): (&usize, &Option<usize>)| {
            found > 0 && wanted.is_none_or(|wanted| wanted == found)
        };
        if tensor.shape.len() != shape.len() || !tensor.shape.iter().zip(shape).all(fits) {
            let lengths = shape
                .iter()
                .map(|length| length.map_or("_".into(), |l| l.to_string()));
            let wanted = lengths.collect::<Vec<_>>().join(", ");
            return Err(invalid(
                name,
                &format!("has shape {:?}, not [{wanted}]", tensor.shape),
            ));
        }
        if tensor.data.len() != tensor.shape.iter().product::<usize>() {
            return Err(invalid(name, "has entries that do not fill its shape"));
        }
        Ok(tensor)
    }

    /// Fails if a parameter is left over.
    pub fn finish(self) -> Result<(), Error> {
        match self.0.keys().next() {
            Some(name) => Err(invalid(name, "is not a parameter of this model")),
            None => Ok(()),
        }
    }

    /// Takes the layer `name`, whose weight has its outputs along `output_axis`.
    fn layer(
        &mut self,
        name: &str,
        shape: &[Option<usize>],
        output_axis: usize,
    ) -> Result<Layer<T>, Error> {
        let weight = self.take(&format!("{name}.weight"), shape)?;
        let bias = self.take(&format!("{name}.bias"), &[Some(weight.shape[output_axis])])?;
        Ok(Layer { weight, bias })
    }

    pub fn dense(
        &mut self,
        name: &str,
        inputs: Option<usize>,
        outputs: Option<usize>,
    ) -> Result<Layer<T>, Error> {
        self.layer(name, &[outputs, inputs], 0)
    }

    /// Takes the chain of convolutions `name.0`, `name.1` and so on, which may not be empty.
    fn convolutions(
        &mut self,
        name: &str,
        mut inputs: Option<usize>,
        output_axis: usize,
    ) -> Result<Vec<Layer<T>>, Error> {
        let mut layers = Vec::new();
        while layers.is_empty()
            || self
                .0
                .contains_key(&format!("{name}.{}.weight", layers.len()))
        {
            let mut shape = [None, None, Some(KERNEL), Some(KERNEL)];
            shape[1 - output_axis] = inputs;
            let layer = self.layer(&format!("{name}.{}", layers.len()), &shape, output_axis)?;
            inputs = Some(layer.outputs());
            layers.push(layer);
        }
        Ok(layers)
    }
}

pub(super) fn invalid(name: &str, problem: &str) -> Error {
    let (name, problem) = (name.into(), problem.into());
    Error::Model { name, problem }
}

/// The weight and bias of a dense layer or a convolution.
#[derive(Clone, Debug)]
pub(super) struct Layer<T> {
    weight: Tensor<T>,
    bias: Tensor<T>,
}

impl<T> Layer<T> {
    pub fn outputs(&self) -> usize {
        self.bias.data.len()
    }
}

impl<T: Scalar> Layer<T> {
    /// x Wᵀ + b, with the axes of `x` after the first taken as one.
    pub fn dense<U: Scalar + From<T>>(&self, x: &Tensor<U>) -> Tensor<U> {
        let x = x.flatten();
        assert_eq!(x.shape[1], self.weight.shape[1], "a dense layer's inputs");
        self.add_bias(&Tensor::from_fn(&[x.shape[0], self.outputs()], |i| {
            let pairs = x.row(i[0]).iter().zip(self.weight.row(i[1]));
            pairs.map(|(&x, &w)| x * w.into()).sum()
        }))
    }

    fn conv(&self, x: &Tensor<T>) -> Tensor<T> {
        self.add_bias(&conv2d(x, &self.weight))
    }

    fn deconv<U: Scalar + From<T>>(&self, x: &Tensor<U>) -> Tensor<U> {
        self.add_bias(&conv_transpose2d(x, &self.weight.map(Into::into)))
    }

    fn add_bias<U: Scalar + From<T>>(&self, x: &Tensor<U>) -> Tensor<U> {
        Tensor::from_fn(&x.shape, |i| x.at(i) + self.bias.data[i[1]].into())
    }
}

/// Two dense layers, `hidden` and `out`, with a ReLU between them.
#[derive(Clone, Debug)]
pub(super) struct Perceptron<T> {
    hidden: Layer<T>,
    out: Layer<T>,
}

impl<T: Scalar> Perceptron<T> {
    pub fn take(
        from: &mut Parameters<T>,
        name: &str,
        inputs: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        let hidden = from.dense(&format!("{name}.hidden"), Some(inputs), None)?;
        let out = from.dense(
            &format!("{name}.out"),
            Some(hidden.outputs()),
            Some(outputs),
        )?;
        Ok(Self { hidden, out })
    }

    pub fn forward(&self, x: &Tensor<T>) -> Tensor<T> {
        self.out.dense(&self.hidden.dense(x).map(relu))
    }
}

/// Convolutions, then a perceptron.
#[derive(Clone, Debug)]
pub(super) struct ImageEncoder<T> {
    padded: [usize; 2],
    conv: Vec<Layer<T>>,
    head: Perceptron<T>,
}

impl<T: Scalar> ImageEncoder<T> {
    pub fn take(
        from: &mut Parameters<T>,
        name: &str,
        size: [usize; 2],
        channels: usize,
        outputs: usize,
    ) -> Result<Self, Error> {
        let conv = from.convolutions(&format!("{name}.conv"), Some(channels), 0)?;
        let coarse = coarse_size(size, conv.len());
        let features = conv[conv.len() - 1].outputs() * coarse[0] * coarse[1];
        let head = Perceptron::take(from, name, features, outputs)?;
        let padded = coarse.map(|side| side << conv.len());
        Ok(Self { padded, conv, head })
    }

    pub fn forward(&self, images: &Tensor<T>) -> Tensor<T> {
        let padded = window(images, self.padded);
        let features = self
            .conv
            .iter()
            .fold(padded, |x, layer| layer.conv(&x).map(relu));
        self.head.forward(&features)
    }
}

/// Two dense layers, then transposed convolutions.
#[derive(Clone, Debug)]
pub(super) struct ImageDecoder<T> {
    hidden: Layer<T>,
    expand: Layer<T>,
    /// The channels, height and width of what `expand` gives.
    coarse: [usize; 3],
    deconv: Vec<Layer<T>>,
    size: [usize; 2],
}

impl<T: Scalar> ImageDecoder<T> {
    pub fn take(
        from: &mut Parameters<T>,
        size: [usize; 2],
        inputs: Option<usize>,
    ) -> Result<Self, Error> {
        let deconv = from.convolutions("decoder.deconv", None, 1)?;
        let [height, width] = coarse_size(size, deconv.len());
        let coarse = [deconv[0].weight.shape[0], height, width];
        let hidden = from.dense("decoder.hidden", inputs, None)?;
        let features = coarse.iter().product();
        let expand = from.dense("decoder.expand", Some(hidden.outputs()), Some(features))?;
        Ok(Self {
            hidden,
            expand,
            coarse,
            deconv,
            size,
        })
    }

    pub fn inputs(&self) -> usize {
        self.hidden.weight.shape[1]
    }

    pub fn channels(&self) -> usize {
        self.deconv[self.deconv.len() - 1].outputs()
    }

    /// The images before the sigmoid. The state may carry a derivative where the weights do not.
    pub fn logits<U: Scalar + From<T>>(&self, state: &Tensor<U>) -> Tensor<U> {
        let features = self.expand.dense(&self.hidden.dense(state).map(relu));
        let coarse = reshape(&features, &[&state.shape[..1], &self.coarse].concat());
        let logits = self
            .deconv
            .iter()
            .fold(coarse, |x, layer| layer.deconv(&x.map(relu)));
        window(&logits, self.size)
    }
}

impl ImageDecoder<f64> {
    /// The image of one state, which must have this shape.
    pub fn image(
        &self,
        shape: (usize, usize),
        state: &DMatrix<f64>,
    ) -> Result<DVector<f64>, Error> {
        Ok(self
            .logits(&batch_of_one(shape, state)?)
            .map(sigmoid)
            .data
            .into())
    }

    /// The derivative of that image as the state moves in a direction.
    pub fn velocity(
        &self,
        shape: (usize, usize),
        state: &DMatrix<f64>,
        direction: &DMatrix<f64>,
    ) -> Result<DVector<f64>, Error> {
        let moving = batch_of_one(shape, state)?.zip(&batch_of_one(shape, direction)?, Dual::new);
        let logits = self.logits(&moving);
        Ok(logits.map(|logit| sigmoid(logit).derivative).data.into())
    }
}

fn batch_of_one(shape: (usize, usize), state: &DMatrix<f64>) -> Result<Tensor<f64>, Error> {
    same_shape(shape, state.shape())?;
    Ok(Tensor::from_fn(&[1, shape.0, shape.1], |i| {
        state[(i[1], i[2])]
    }))
}

/// ⌈height / 2ᴸ⌉ and ⌈width / 2ᴸ⌉, for L convolutions.
fn coarse_size(size: [usize; 2], convolutions: usize) -> [usize; 2] {
    let halve = |side| (0..convolutions).fold(side, |side: usize, _| side.div_ceil(2));
    size.map(halve)
}

/// The top-left `height` × `width` pixels of each image, with zeros past its edges.
fn window<T: Scalar>(images: &Tensor<T>, [height, width]: [usize; 2]) -> Tensor<T> {
    let [batch, channels, rows, columns] = images.lengths();
    Tensor::from_fn(&[batch, channels, height, width], |i| {
        let inside = i[2] < rows && i[3] < columns;
        if inside { images.at(i) } else { T::zero() }
    })
}
