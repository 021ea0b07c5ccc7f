//! A contact sheet: many images side by side in one picture.

use std::io::Write;
use std::path::Path;

use super::{Dataset, Error, subset};

/// The grey between the images, and its width.
const GAP: (u8, usize) = (128, 2);

/// Writes a PNG of up to 64 images from all over `data`, as a model sees them.
///
/// # Errors
/// [`Error::Write`] if the file cannot be written.
pub fn contact_sheet(data: &dyn Dataset, path: &Path) -> Result<(), Error> {
    let (shape, (grey, gap)) = (data.shape(), GAP);
    let shown = subset::draw(data.len(), 64).0;
    let columns = shown.len().clamp(1, 8);
    let width = columns * (shape.width + gap) + gap;
    let height = shown.len().div_ceil(columns) * (shape.height + gap) + gap;
    let (mut sheet, mut image) = (
        vec![grey; width * height * shape.channels],
        vec![0; shape.bytes()],
    );
    for (place, &index) in shown.iter().enumerate() {
        data.read(index, &mut image);
        let top = place / columns * (shape.height + gap) + gap;
        let left = place % columns * (shape.width + gap) + gap;
        for (y, row) in image.chunks_exact(shape.width * shape.channels).enumerate() {
            sheet[((top + y) * width + left) * shape.channels..][..row.len()].copy_from_slice(row);
        }
    }
    let write = || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width as u32, height as u32);
        encoder.set_color(if shape.channels == 1 {
            png::ColorType::Grayscale
        } else {
            png::ColorType::Rgb
        });
        encoder.write_header()?.write_image_data(&sheet)?;
        Ok(std::fs::File::create(path)?.write_all(&bytes)?)
    };
    write().map_err(|cause| Error::Write {
        path: path.into(),
        cause,
    })
}
