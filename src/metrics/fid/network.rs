//! The layers of Inception v3 (Szegedy et al., 2016), up to its 2,048 pooled features.

use safetensors::{Dtype, SafeTensors};
use serde::Serialize;

use super::convolution::{Convolution, Geometry, Scratch, append};
use super::maps::{Maps, Pool};
use crate::data::ImageShape;

pub const FEATURES: usize = 2048;
const SIDE: usize = 299;
const BATCH_NORM_EPSILON: f32 = 1e-3;

/// The two forms of the network, which differ in their pools. The classifier's size tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    /// That of torchvision and timm, with 1,000 classes.
    Torchvision,
    /// That of published FID, with 1,008. Its means leave out the padding, and its last block takes a maximum.
    PytorchFid,
}

pub struct Network {
    pub variant: Variant,
    /// The layers on large maps, which go one image at a time to stay in the cache.
    early: Vec<Layer>,
    /// Those with large weights, which are read once for a batch.
    late: Vec<Layer>,
}

enum Layer {
    /// With its batch normalisation folded in, and rectified.
    Convolution(Convolution, Vec<f32>),
    /// A mean pool and then such a layer of 1×1. They commute, so it pools the few outputs.
    Pooled(Pool, Convolution, Vec<f32>),
    MaxPool {
        stride: usize,
    },
    /// Sequences that start from one input, with their outputs side by side.
    Branches(Vec<Vec<Layer>>),
}

impl Network {
    /// From a state dict of timm, torchvision or pytorch-fid. An error says what is wrong with it.
    pub fn new(tensors: &SafeTensors) -> Result<Self, String> {
        let variant = match tensors.tensor("fc.weight").as_ref().map(|fc| fc.shape()) {
            Ok([1000, FEATURES]) => Variant::Torchvision,
            Ok([1008, FEATURES]) => Variant::PytorchFid,
            _ => Err(
                "it has no `fc.weight` of 1000×2048 (torchvision's variant) or 1008×2048 (pytorch-fid's)",
            )?,
        };
        let (mean, last) = match variant {
            Variant::Torchvision => (Pool::MeanOfNine, Pool::MeanOfNine),
            Variant::PytorchFid => (Pool::MeanInside, Pool::Max),
        };
        let build = |steps: Vec<Step>, mut channels| sequence(tensors, "", &steps, &mut channels);
        let early = vec![
            halving("Conv2d_1a_3x3", 32),
            unpadded("Conv2d_2a_3x3", 32, 1),
            same("Conv2d_2b_3x3", 64, [3, 3]),
            Step::MaxPool,
            point("Conv2d_3b_1x1", 80),
            unpadded("Conv2d_4a_3x3", 192, 1),
            Step::MaxPool,
            block_35("Mixed_5b.", 32, mean),
            block_35("Mixed_5c.", 64, mean),
            block_35("Mixed_5d.", 64, mean),
            down_to_17("Mixed_6a."),
        ];
        let late = vec![
            block_17("Mixed_6b.", 128, mean),
            block_17("Mixed_6c.", 160, mean),
            block_17("Mixed_6d.", 160, mean),
            block_17("Mixed_6e.", 192, mean),
            down_to_8("Mixed_7a."),
            block_8("Mixed_7b.", mean),
            block_8("Mixed_7c.", last),
        ];
        let (early, late) = rayon::join(|| build(early, 3), || build(late, 768));
        Ok(Self {
            variant,
            early: early?,
            late: late?,
        })
    }

    /// [`FEATURES`] numbers for each of a few images.
    pub fn features(
        &self,
        images: &[(impl AsRef<[u8]>, ImageShape)],
        scratch: &mut Scratch,
    ) -> Vec<f32> {
        let resized =
            (images.iter()).map(|(pixels, shape)| Maps::resized(pixels.as_ref(), *shape, SIDE));
        let batch = Maps::stacked(resized.map(|image| run(&self.early, &image, scratch)));
        batch.map_or_else(Vec::new, |batch| run(&self.late, &batch, scratch).means())
    }
}

fn run(layers: &[Layer], input: &Maps, scratch: &mut Scratch) -> Maps {
    let first = layers[0].apply(input, scratch);
    (layers[1..].iter()).fold(first, |maps, layer| layer.apply(&maps, scratch))
}

impl Layer {
    fn apply(&self, input: &Maps, scratch: &mut Scratch) -> Maps {
        match self {
            Self::Convolution(convolution, bias) => convolution.apply(input, Some(bias), scratch),
            Self::Pooled(pool, convolution, bias) => {
                let mut maps = convolution.apply(input, None, scratch).pooled(*pool, 1);
                let sums = std::mem::take(&mut maps.data);
                append(&mut maps, &sums, Some(bias));
                maps
            }
            Self::MaxPool { stride } => input.pooled(Pool::Max, *stride),
            Self::Branches(branches) => {
                let outputs = branches.iter().map(|layers| run(layers, input, scratch));
                Maps::joined(&outputs.collect::<Vec<_>>())
            }
        }
    }
}

/// A layer before its weights are read. Its number of inputs follows from the steps before it.
enum Step {
    Convolution(&'static str, Geometry),
    /// A pool that keeps the size, and then `branch_pool` with so many outputs.
    Pooled(Pool, usize),
    MaxPool,
    /// With the prefix of its tensors' names.
    Branches(&'static str, Vec<Vec<Step>>),
}

fn shaped(outputs: usize, kernel: [usize; 2], stride: usize, padded: bool) -> Geometry {
    Geometry {
        inputs: 0,
        outputs,
        kernel,
        stride,
        padded,
    }
}

fn same(name: &'static str, outputs: usize, kernel: [usize; 2]) -> Step {
    Step::Convolution(name, shaped(outputs, kernel, 1, true))
}

fn point(name: &'static str, outputs: usize) -> Step {
    same(name, outputs, [1, 1])
}

fn unpadded(name: &'static str, outputs: usize, stride: usize) -> Step {
    Step::Convolution(name, shaped(outputs, [3, 3], stride, false))
}

fn halving(name: &'static str, outputs: usize) -> Step {
    unpadded(name, outputs, 2)
}

fn block_35(prefix: &'static str, pooled: usize, pool: Pool) -> Step {
    let five = vec![point("branch5x5_1", 48), same("branch5x5_2", 64, [5, 5])];
    let double = vec![
        point("branch3x3dbl_1", 64),
        same("branch3x3dbl_2", 96, [3, 3]),
        same("branch3x3dbl_3", 96, [3, 3]),
    ];
    let (one, pooled) = (point("branch1x1", 64), Step::Pooled(pool, pooled));
    Step::Branches(prefix, vec![vec![one], five, double, vec![pooled]])
}

fn down_to_17(prefix: &'static str) -> Step {
    let double = vec![
        point("branch3x3dbl_1", 64),
        same("branch3x3dbl_2", 96, [3, 3]),
        halving("branch3x3dbl_3", 96),
    ];
    let single = vec![halving("branch3x3", 384)];
    Step::Branches(prefix, vec![single, double, vec![Step::MaxPool]])
}

fn block_17(prefix: &'static str, inner: usize, pool: Pool) -> Step {
    let seven = vec![
        point("branch7x7_1", inner),
        same("branch7x7_2", inner, [1, 7]),
        same("branch7x7_3", 192, [7, 1]),
    ];
    let double = vec![
        point("branch7x7dbl_1", inner),
        same("branch7x7dbl_2", inner, [7, 1]),
        same("branch7x7dbl_3", inner, [1, 7]),
        same("branch7x7dbl_4", inner, [7, 1]),
        same("branch7x7dbl_5", 192, [1, 7]),
    ];
    let (one, pooled) = (point("branch1x1", 192), Step::Pooled(pool, 192));
    Step::Branches(prefix, vec![vec![one], seven, double, vec![pooled]])
}

fn down_to_8(prefix: &'static str) -> Step {
    let three = vec![point("branch3x3_1", 192), halving("branch3x3_2", 320)];
    let seven = vec![
        point("branch7x7x3_1", 192),
        same("branch7x7x3_2", 192, [1, 7]),
        same("branch7x7x3_3", 192, [7, 1]),
        halving("branch7x7x3_4", 192),
    ];
    Step::Branches(prefix, vec![three, seven, vec![Step::MaxPool]])
}

fn block_8(prefix: &'static str, pool: Pool) -> Step {
    let fork = |across, down| {
        let both = [same(across, 384, [1, 3]), same(down, 384, [3, 1])];
        Step::Branches(prefix, both.map(|step| vec![step]).into())
    };
    let single = vec![
        point("branch3x3_1", 384),
        fork("branch3x3_2a", "branch3x3_2b"),
    ];
    let double = vec![
        point("branch3x3dbl_1", 448),
        same("branch3x3dbl_2", 384, [3, 3]),
        fork("branch3x3dbl_3a", "branch3x3dbl_3b"),
    ];
    let (one, pooled) = (point("branch1x1", 320), Step::Pooled(pool, 192));
    Step::Branches(prefix, vec![vec![one], single, double, vec![pooled]])
}

/// Reads the weights of steps whose input has `channels`, and leaves there those of their output.
fn sequence(
    tensors: &SafeTensors,
    prefix: &str,
    steps: &[Step],
    channels: &mut usize,
) -> Result<Vec<Layer>, String> {
    let read = |name: &str, geometry: Geometry, channels: &mut usize| {
        let inputs = std::mem::replace(channels, geometry.outputs);
        folded(
            tensors,
            &format!("{prefix}{name}"),
            Geometry { inputs, ..geometry },
        )
    };
    let mut layers = Vec::new();
    for step in steps {
        match *step {
            Step::Convolution(name, geometry) => {
                let (convolution, bias) = read(name, geometry, channels)?;
                layers.push(Layer::Convolution(convolution, bias));
            }
            Step::Pooled(pool, outputs) => {
                let (convolution, bias) =
                    read("branch_pool", shaped(outputs, [1, 1], 1, true), channels)?;
                match pool {
                    Pool::Max => layers.extend([
                        Layer::MaxPool { stride: 1 },
                        Layer::Convolution(convolution, bias),
                    ]),
                    _ => layers.push(Layer::Pooled(pool, convolution, bias)),
                }
            }
            Step::MaxPool => layers.push(Layer::MaxPool { stride: 2 }),
            Step::Branches(prefix, ref steps) => {
                let (inputs, mut branches) = (std::mem::take(channels), Vec::new());
                for steps in steps {
                    let mut own = inputs;
                    branches.push(sequence(tensors, prefix, steps, &mut own)?);
                    *channels += own;
                }
                layers.push(Layer::Branches(branches));
            }
        }
    }
    Ok(layers)
}

/// A convolution and a bias that together are a layer's convolution and batch normalisation.
fn folded(
    tensors: &SafeTensors,
    layer: &str,
    geometry: Geometry,
) -> Result<(Convolution, Vec<f32>), String> {
    let Geometry {
        inputs,
        outputs,
        kernel,
        ..
    } = geometry;
    let read = |part: &str, shape: &[usize]| -> Result<Vec<f32>, String> {
        let name = format!("{layer}.{part}");
        let tensor = tensors
            .tensor(&name)
            .map_err(|_| format!("it has no `{name}`"))?;
        let (dtype, found) = (tensor.dtype(), tensor.shape());
        if (dtype, found) != (Dtype::F32, shape) {
            return Err(format!(
                "its `{name}` is {dtype} {found:?}, where F32 {shape:?} is needed"
            ));
        }
        let words = tensor.data().as_chunks().0.iter();
        Ok(words.map(|&word| f32::from_le_bytes(word)).collect())
    };
    let weights = read("conv.weight", &[outputs, inputs, kernel[0], kernel[1]])?;
    let (mut scales, mut bias) = (read("bn.weight", &[outputs])?, read("bn.bias", &[outputs])?);
    let means = read("bn.running_mean", &[outputs])?;
    for (k, variance) in read("bn.running_var", &[outputs])?.iter().enumerate() {
        scales[k] /= (variance + BATCH_NORM_EPSILON).sqrt();
        bias[k] -= scales[k] * means[k];
    }
    let (taps, mut scaled) = (kernel[0] * kernel[1], Vec::with_capacity(weights.len()));
    for place in (0..taps).flat_map(|tap| (0..inputs).map(move |input| input * taps + tap)) {
        let filters = weights.chunks_exact(inputs * taps).zip(&scales);
        scaled.extend(filters.map(|(filter, scale)| filter[place] * scale));
    }
    if !scaled.iter().chain(&bias).all(|x| x.is_finite()) {
        return Err(format!(
            "its `{layer}` has NaN, infinity or a negative variance"
        ));
    }
    Ok((Convolution::new(geometry, scaled), bias))
}
