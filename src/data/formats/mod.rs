//! Readers of files. Each is a function that streams pixels to a [`Sink`] and returns [`Contents`].

mod hdf5;
mod labels;
mod numpy;

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, Serialize};

use super::{Cause, Factors, ImageShape};

/// The names under which images are looked for: 3DShapes' and dSprites'.
const IMAGE_KEYS: [&str; 2] = ["images", "imgs"];

/// The most pixels along a side. It bounds what a file's header can make a reader allocate.
const MAX_SIDE: u64 = 4096;

/// Where HDF5 puts its signature: first, or after a block of the writer's own.
const HDF5_STARTS: [usize; 5] = [0, 512, 1024, 2048, 4096];

/// About how many bytes a reader hands over at a time.
const BLOCK_BYTES: usize = 4 << 20;

/// Takes a file's pixels, in the order image, row, column, channel.
pub trait Sink {
    /// Says how many bytes will come in all.
    fn announce(&mut self, bytes: usize);

    /// Takes the next bytes.
    fn write(&mut self, pixels: &[u8]) -> Result<(), Cause>;
}

/// All that a file holds besides its pixels.
#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub count: usize,
    pub shape: ImageShape,
    pub factors: Option<Factors>,
}

impl Contents {
    /// Reads an array's dimensions as a stack of images, where that is the only way to read them.
    fn of_array(dims: &[u64]) -> Result<Self, Cause> {
        let refuse = |problem| {
            Err(Cause::Shape {
                dims: dims.into(),
                problem,
            })
        };
        let (count, height, width, channels) = match *dims {
            _ if dims.contains(&0) => return refuse("which is empty"),
            [_, _, 1 | 3] => return refuse("which looks like a single image; make it 1×H×W×C"),
            [n, h, w] => (n, h, w, 1),
            [n, h, w, c @ (1 | 3)] => (n, h, w, c),
            [_, 1 | 3, _, _] => return refuse("which has channels first; transpose it to N×H×W×C"),
            _ => return refuse("which is neither N×H×W nor N×H×W×C with 1 or 3 channels"),
        };
        if height.max(width) > MAX_SIDE || count > usize::MAX as u64 / (height * width * channels) {
            return refuse("which is too large; a side may have up to 4096 pixels");
        }
        let [count, height, width, channels] = [count, height, width, channels].map(|n| n as usize);
        Ok(Self {
            count,
            shape: ImageShape {
                height,
                width,
                channels,
            },
            factors: None,
        })
    }

    /// The bytes in all the images.
    pub fn bytes(&self) -> usize {
        self.count * self.shape.bytes()
    }
}

/// Reads the file at `path`, whose format is told by its first bytes and not by its name.
pub fn read(path: &Path, sink: &mut dyn Sink) -> Result<Contents, Cause> {
    let open = || File::open(path).map_err(Cause::Io);
    let mut head = Vec::new();
    open()?
        .take(8192)
        .read_to_end(&mut head)
        .map_err(Cause::Io)?;

    if head.starts_with(b"\x93NUMPY") {
        numpy::read_npy(open()?, sink)
    } else if head.starts_with(b"PK") {
        numpy::read_npz(open()?, sink)
    } else if HDF5_STARTS
        .iter()
        .any(|&start| head.get(start..start + 4) == Some(b"\x89HDF"))
    {
        hdf5::read(path, sink)
    } else if head.is_empty() {
        Err(Cause::damaged("it is empty"))
    } else if String::from_utf8_lossy(&head)
        .trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('<')
    {
        Err(Cause::WebPage)
    } else {
        Err(Cause::UnknownFormat)
    }
}
