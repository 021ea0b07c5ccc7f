//! Writes Inception's pooled features of some images to an npy file.
//!
//! `cargo run --example inception_features -- IMAGES OUT.npy [WEIGHTS.safetensors]`

use std::error::Error;
use std::fs::File;
use std::io::BufWriter;
use std::path::PathBuf;

use lievae::data;
use lievae::metrics::Inception;
use npyz::WriterBuilder;

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (images, out, inception) = match &paths[..] {
        [images, out] => (images, out, Inception::standard()?),
        [images, out, weights] => (images, out, Inception::open(weights)?),
        _ => Err("usage: inception_features IMAGES OUT.npy [WEIGHTS.safetensors]")?,
    };
    let images = data::open(images)?;
    let all: Vec<_> = (0..images.len()).collect();
    let mut pixels = vec![0; all.len() * images.shape().bytes()];
    data::read_batch(&*images, &all, &mut pixels);

    let features = inception.features(&pixels, images.shape())?;
    let shape: Vec<_> = features.shape.iter().map(|&size| size as u64).collect();
    let options = npyz::WriteOptions::new().default_dtype().shape(&shape);
    let mut npy = options
        .writer(BufWriter::new(File::create(out)?))
        .begin_nd()?;
    npy.extend(features.data)?;
    Ok(npy.finish()?)
}
