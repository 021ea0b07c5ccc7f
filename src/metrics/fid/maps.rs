//! Feature maps, and what is done to them besides convolution.

use crate::data::ImageShape;

/// Images × height × width × channels, with the channel fastest.
pub struct Maps {
    pub images: usize,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub data: Vec<f32>,
}

/// How a 3×3 window becomes one value.
#[derive(Clone, Copy)]
pub enum Pool {
    Max,
    /// The sum over 9, so that the padding counts as zeros.
    MeanOfNine,
    /// The mean of what lies inside the map.
    MeanInside,
}

impl Maps {
    /// Room for maps whose data is yet to be appended.
    pub fn empty(images: usize, [height, width]: [usize; 2], channels: usize) -> Self {
        Self {
            images,
            height,
            width,
            channels,
            data: Vec::with_capacity(images * height * width * channels),
        }
    }

    /// A grey or RGB image as RGB in [−1, 1], resized bilinearly with half-pixel centres and no antialiasing.
    pub fn resized(pixels: &[u8], shape: ImageShape, side: usize) -> Self {
        let taps = |size: usize| -> Vec<_> {
            let tap = |k: usize| {
                let place = ((k as f64 + 0.5) * size as f64 / side as f64 - 0.5).max(0.0);
                let low = place as usize;
                ([low, (size - 1).min(low + 1)], place.fract() as f32)
            };
            (0..side).map(tap).collect()
        };
        let blend = |a: f32, b: f32, share: f32| a + share * (b - a);
        let columns = taps(shape.width);
        let stretch = |y: usize| {
            let mut row = Vec::with_capacity(3 * side);
            for (xs, share) in &columns {
                row.extend([0, 1, 2].map(|channel: usize| {
                    let place = |x| {
                        (y * shape.width + x) * shape.channels + channel.min(shape.channels - 1)
                    };
                    let [a, b] = xs.map(|x| f32::from(pixels[place(x)]));
                    blend(a, b, *share) / 127.5 - 1.0
                }));
            }
            row
        };
        let mut rows = vec![None; shape.height];
        let mut maps = Self::empty(1, [side; 2], 3);
        for (ys, share) in taps(shape.height) {
            for y in ys {
                rows[y].get_or_insert_with(|| stretch(y));
            }
            let [above, below] = ys.map(|y| rows[y].as_deref().unwrap_or_default());
            (maps.data).extend(above.iter().zip(below).map(|(&a, &b)| blend(a, b, share)));
        }
        maps
    }

    pub fn row(&self, image: usize, y: usize) -> &[f32] {
        let len = self.width * self.channels;
        &self.data[(image * self.height + y) * len..][..len]
    }

    /// With a stride of 1 the size is kept, and with 2 there is no padding.
    pub fn pooled(&self, pool: Pool, stride: usize) -> Self {
        let (pad, channels) = (2 - stride, self.channels);
        let size = [self.height, self.width].map(|size| (size + 2 * pad - 3) / stride + 1);
        let window = |k: usize, size: usize| {
            (k * stride).saturating_sub(pad)..size.min(k * stride + 3 - pad)
        };
        let gather = |into: &mut [f32], from: &[f32]| {
            let pairs = into.iter_mut().zip(from);
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || match pool {
                    Pool::Max => pairs.for_each(|(a, &b)| *a = if b > *a { b } else { *a }),
                    _ => pairs.for_each(|(a, b)| *a += b),
                },
            );
        };
        let (mut out, mut band) = (Self::empty(self.images, size, channels), Vec::new());
        for (image, y) in (0..self.images).flat_map(|image| (0..size[0]).map(move |y| (image, y))) {
            let rows = window(y, self.height);
            self.row(image, rows.start).clone_into(&mut band);
            for y in rows.clone().skip(1) {
                gather(&mut band, self.row(image, y));
            }
            for columns in (0..size[1]).map(|x| window(x, self.width)) {
                let (start, at) = (out.data.len(), |x: usize| &band[x * channels..][..channels]);
                out.data.extend(at(columns.start));
                let pixel = &mut out.data[start..];
                columns.clone().skip(1).for_each(|x| gather(pixel, at(x)));
                let share = match pool {
                    Pool::Max => continue,
                    Pool::MeanOfNine => 1.0 / 9.0,
                    Pool::MeanInside => 1.0 / (rows.len() * columns.len()) as f32,
                };
                pixel.iter_mut().for_each(|sum| *sum *= share);
            }
        }
        out
    }

    /// Maps of one size, with their channels side by side.
    pub fn joined(parts: &[Self]) -> Self {
        let Self {
            images,
            height,
            width,
            ..
        } = parts[0];
        let channels = parts.iter().map(|part| part.channels).sum();
        let mut all = Self::empty(images, [height, width], channels);
        for pixel in 0..images * height * width {
            for part in parts {
                all.data
                    .extend(&part.data[pixel * part.channels..][..part.channels]);
            }
        }
        all
    }

    /// The images of maps of one shape, one after another.
    pub fn stacked(parts: impl Iterator<Item = Self>) -> Option<Self> {
        parts.reduce(|mut all, part| {
            all.images += part.images;
            all.data.extend(part.data);
            all
        })
    }

    /// For each image, each channel's mean.
    pub fn means(&self) -> Vec<f32> {
        let pixels = self.height * self.width;
        let mut means = vec![0.0; self.images * self.channels];
        for (k, pixel) in self.data.chunks(self.channels).enumerate() {
            for (mean, x) in means[k / pixels * self.channels..].iter_mut().zip(pixel) {
                *mean += x / pixels as f32;
            }
        }
        means
    }
}
