//! Which array of a file holds the images, and which of its axes is which.

use crate::data::{Cause, ImageShape, MAX_SIDE, Options};

/// The names under which images are looked for, best first.
pub const IMAGE_KEYS: [&str; 6] = ["images", "imgs", "im", "image", "x", "data"];

/// An array in a file that may have several.
pub struct Member {
    pub name: String,
    /// Empty if it cannot be read.
    pub dims: Vec<u64>,
}

/// The array that the options name, or that has a usual name, or else the only one that can be images.
pub fn choose<'a>(members: &'a [Member], options: &Options) -> Result<&'a Member, Cause> {
    let refuse = |problem: String| {
        let described = members
            .iter()
            .take(10)
            .map(|Member { name, dims }| format!("`{name}` {dims:?}"));
        Cause::NoImages(format!(
            "{problem}; it has [{}]",
            Vec::from_iter(described).join(", ")
        ))
    };
    let named = |key: &str| members.iter().find(|member| member.name == key);
    if let Some(key) = &options.data_key {
        return named(key.trim_start_matches('/'))
            .ok_or_else(|| refuse(format!("it has no array `{key}` (`data_key`)")));
    }
    let stacks: Vec<_> = members
        .iter()
        .filter(|member| member.dims.len() > 2)
        .collect();
    let usual = |key: &&str| {
        stacks
            .iter()
            .copied()
            .find(|stack| stack.name.eq_ignore_ascii_case(key))
    };
    match (
        named("images")
            .or(named("imgs"))
            .or(IMAGE_KEYS.iter().find_map(usual)),
        &stacks[..],
    ) {
        (Some(member), _) | (None, &[member]) => Ok(member),
        (None, []) => Err(refuse(
            "it has no array of images, which has three or four axes".into(),
        )),
        (None, [first, ..]) => Err(refuse(format!(
            "several arrays could be the images, so name one, as in --set data_key={}",
            first.name
        ))),
    }
}

/// An array seen as images. Its axes are in the order of storage, the slowest first.
pub struct Layout {
    pub count: usize,
    pub shape: ImageShape,
    pub dims: Vec<usize>,
    /// The axis that counts the images, unless there is just one.
    pub images: Option<usize>,
    /// How far a step along each axis moves within an image of rows, columns and channels.
    pub strides: Vec<usize>,
}

impl Layout {
    /// `dims` are as the user knows them, and in `column_major` storage the first is the fastest.
    pub fn new(dims: &[u64], column_major: bool, options: &Options) -> Result<Self, Cause> {
        let refuse = |problem: &'static str| Cause::Shape {
            dims: dims.into(),
            problem,
        };
        if dims.contains(&0) {
            return Err(refuse("which is empty"));
        }
        let letters = match &options.data_layout {
            Some(given) if given.len() == dims.len() + 1 => given.replace('c', ""),
            Some(given) => given.clone(),
            None => guess(dims).map_err(refuse)?.into(),
        };
        if letters.len() != dims.len() {
            return Err(refuse("which does not have the axes of `data_layout`"));
        }
        let mut axes: Vec<_> = letters.chars().zip(dims).collect();
        let size = |letter| {
            axes.iter()
                .find(|axis| axis.0 == letter)
                .map_or(1, |axis| *axis.1)
        };
        let [count, height, width, channels] = ['n', 'h', 'w', 'c'].map(size);
        if !matches!(channels, 1 | 3 | 4) {
            return Err(refuse(
                "which under `data_layout` does not have 1, 3 or 4 channels",
            ));
        }
        if height.max(width) > MAX_SIDE as u64 || count > u32::MAX.into() {
            return Err(refuse(
                "which is too large; there may be 2³² − 1 images of up to 4096 pixels a side",
            ));
        }
        let [count, height, width, channels] = [count, height, width, channels].map(|n| n as usize);
        if column_major {
            axes.reverse();
        }
        let stride = |&(letter, _): &(char, _)| match letter {
            'h' => width * channels,
            'w' => channels,
            'c' => 1,
            _ => 0,
        };
        Ok(Self {
            count,
            shape: ImageShape {
                height,
                width,
                channels,
            },
            dims: axes.iter().map(|axis| *axis.1 as usize).collect(),
            images: axes.iter().position(|axis| axis.0 == 'n'),
            strides: axes.iter().map(stride).collect(),
        })
    }

    /// Whether each image is stored whole, after the one before it.
    pub fn is_sequential(&self) -> bool {
        self.images.is_none_or(|axis| axis == 0)
    }
}

/// The layout, where only one makes sense.
fn guess(dims: &[u64]) -> Result<&'static str, &'static str> {
    match *dims {
        [_, _, 1 | 3] => Err(
            "which is ambiguous: it looks like a single image; say so with --set data_layout=hwc, or else data_layout=nhw",
        ),
        [a @ (8..), b, c] if a == b && b != c => Err(
            "which is ambiguous: the images may run along the first axis or the last; choose with --set data_layout=nhw or data_layout=hwn",
        ),
        [_, _, _] => Ok("nhw"),
        [_, 1 | 3, _, 1 | 3] | [_, 4, _, 4] => Err(
            "which is ambiguous: the channels may be first or last; choose with --set data_layout=nchw or data_layout=nhwc",
        ),
        [_, _, _, 1 | 3] => Ok("nhwc"),
        [_, 1 | 3, _, _] => Ok("nchw"),
        [_, _, 1 | 3, _] => Ok("hwcn"),
        [_, _, _, 4] => Ok("nhwc"),
        [_, 4, _, _] => Ok("nchw"),
        _ => Err(
            "which is neither N×H×W nor a stack of images with 1, 3 or 4 channels; reshape it to N×H×W×C",
        ),
    }
}
