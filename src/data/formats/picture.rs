//! Decodes one picture, upright.

use std::io::Cursor;

use image::codecs::{bmp::BmpDecoder, png::PngDecoder, tiff::TiffDecoder, webp::WebPDecoder};
use image::metadata::Orientation;
use image::{ColorType, ImageDecoder, ImageFormat, Limits};
use tiff::decoder::DecodingResult;
use tiff::tags::Tag;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};

use crate::data::convert::{Image, Samples};
use crate::data::{Cause, ImageShape};

/// The most pixels in a picture. It bounds what a header can make a decoder allocate.
const MAX_PIXELS: u64 = 1 << 28;

type Decoded = Result<(Image<'static>, Option<Orientation>), Cause>;

pub fn decode(bytes: &[u8]) -> Result<Image<'static>, Cause> {
    let stream = Cursor::new(bytes);
    let (mut image, orientation) = match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) => jpeg(bytes),
        Ok(ImageFormat::Tiff) => tiff(bytes),
        Ok(ImageFormat::Png) => {
            let decoder =
                PngDecoder::with_limits(stream, Limits::default()).map_err(Cause::damaged)?;
            common(decoder.is_apng().unwrap_or(false), Box::new(decoder))
        }
        Ok(ImageFormat::WebP) => {
            let decoder = WebPDecoder::new(stream).map_err(Cause::damaged)?;
            common(decoder.has_animation(), Box::new(decoder))
        }
        Ok(ImageFormat::Bmp) => common(
            false,
            Box::new(BmpDecoder::new(stream).map_err(Cause::damaged)?),
        ),
        _ if bytes.is_empty() => Err(Cause::damaged("it is empty")),
        _ if matches!(Cause::unknown(bytes), Cause::WebPage) => Err(Cause::WebPage),
        _ => Err(Cause::Pixels(
            "it is not a PNG, JPEG, WebP, BMP or TIFF picture".into(),
        )),
    }?;
    let code = orientation.map_or(1, Orientation::to_exif);
    if code != 1 {
        image.samples = match &image.samples {
            Samples::Bytes(values) => Samples::Bytes(turn(values, image.shape, code).into()),
            Samples::Numbers(values) => Samples::Numbers(turn(values, image.shape, code).into()),
        };
        if code > 4 {
            std::mem::swap(&mut image.shape.height, &mut image.shape.width);
        }
        image.turned = true;
    }
    Ok(image)
}

/// Applies an EXIF orientation from 2 to 8.
fn turn<T: Copy>(
    values: &[T],
    ImageShape {
        height,
        width,
        channels,
    }: ImageShape,
    code: u8,
) -> Vec<T> {
    let (rows, columns) = if code > 4 {
        (width, height)
    } else {
        (height, width)
    };
    let mut turned = Vec::with_capacity(values.len());
    for row in 0..rows {
        for column in 0..columns {
            let (y, x) = if code > 4 {
                (column, row)
            } else {
                (row, column)
            };
            let y = if matches!(code, 3 | 4 | 6 | 7) {
                height - 1 - y
            } else {
                y
            };
            let x = if matches!(code, 2 | 3 | 7 | 8) {
                width - 1 - x
            } else {
                x
            };
            turned.extend_from_slice(&values[(y * width + x) * channels..][..channels]);
        }
    }
    turned
}

fn shape((width, height): (u32, u32), channels: usize) -> Result<ImageShape, Cause> {
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        return Err(Cause::Pixels(format!(
            "it is {height}×{width}, and a picture may have from 1 to {MAX_PIXELS} pixels"
        )));
    }
    Ok(ImageShape {
        height: height as usize,
        width: width as usize,
        channels,
    })
}

fn of_bytes(shape: ImageShape, bytes: Vec<u8>) -> Result<Image<'static>, Cause> {
    match bytes.len() == shape.bytes() {
        true => Ok(Image::new(shape, Samples::Bytes(bytes.into()), Some(255.0))),
        false => Err(Cause::damaged("its pixels do not fill it")),
    }
}

fn common(has_more: bool, mut decoder: Box<dyn ImageDecoder + '_>) -> Decoded {
    let colour = decoder.color_type();
    let shape = shape(decoder.dimensions(), colour.channel_count().into())?;
    let orientation = decoder.orientation().ok();
    let mut bytes = vec![0; decoder.total_bytes() as usize];
    decoder
        .read_image_boxed(&mut bytes)
        .map_err(Cause::damaged)?;
    let numbers =
        |values: Vec<f32>, white| Image::new(shape, Samples::Numbers(values.into()), white);
    let image = match colour {
        ColorType::Rgb32F | ColorType::Rgba32F => {
            numbers(bytemuck::pod_collect_to_vec(&bytes), None)
        }
        _ if bytes.len() == shape.bytes() => of_bytes(shape, bytes)?,
        _ => {
            let words = bytes.as_chunks().0.iter();
            numbers(
                words.map(|word| u16::from_ne_bytes(*word).into()).collect(),
                Some(65_535.0),
            )
        }
    };
    Ok((Image { has_more, ..image }, orientation))
}

/// Not through `image`, whose lenient decoder would fill a truncated picture with grey.
fn jpeg(bytes: &[u8]) -> Decoded {
    let options = DecoderOptions::default()
        .set_max_width(1 << 16)
        .set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options);
    decoder.decode_headers().map_err(Cause::damaged)?;
    let grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if grey {
        ColorSpace::Luma
    } else {
        ColorSpace::RGB
    };
    // Stray bytes between the headers are common and harmless, so strictness starts only here.
    decoder.set_options(
        options
            .set_strict_mode(true)
            .jpeg_set_out_colorspace(colours),
    );
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let shape = shape((width as u32, height as u32), if grey { 1 } else { 3 })?;
    let orientation = decoder
        .exif()
        .and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok((
        of_bytes(shape, decoder.decode().map_err(Cause::damaged)?)?,
        orientation,
    ))
}

/// `image` reads no TIFF that has a palette, grey with opacity, or grey in floats or signed integers.
fn tiff(bytes: &[u8]) -> Decoded {
    let open = |bytes| tiff::decoder::Decoder::new(Cursor::new(bytes)).map_err(Cause::damaged);
    let mut decoder = open(bytes)?;
    let has_more = decoder.more_images();
    let palette = decoder
        .get_tag_u16_vec(Tag::ColorMap)
        .ok()
        .filter(|_| decoder.colortype().is_err());
    if palette.is_none()
        && let Ok(usual) = TiffDecoder::new(Cursor::new(bytes))
    {
        return common(has_more, Box::new(usual));
    }
    let orientation = decoder
        .get_tag_unsigned(Tag::Orientation)
        .ok()
        .and_then(Orientation::from_exif);
    let relabelled = palette.as_ref().and_then(|_| as_grey(bytes));
    let mut decoder = open(relabelled.as_deref().unwrap_or(bytes))?;
    let channels = match decoder.colortype().map_err(Cause::damaged)? {
        tiff::ColorType::Gray(8..) => 1,
        tiff::ColorType::Multiband {
            bit_depth: 8..,
            num_samples: 2,
        } => 2,
        other => return Err(Cause::PixelType(format!("{other:?}"))),
    };
    let shape = shape(decoder.dimensions().map_err(Cause::damaged)?, channels)?;
    let numbers = |values: Vec<f32>| Image::new(shape, Samples::Numbers(values.into()), None);
    let image = match (decoder.read_image().map_err(Cause::damaged)?, palette) {
        (DecodingResult::U8(indices), Some(palette)) if palette.len() == 3 * 256 => {
            let colour = |&index: &u8| {
                [0, 256, 512].map(|plane| (palette[plane + usize::from(index)] >> 8) as u8)
            };
            of_bytes(
                ImageShape {
                    channels: 3,
                    ..shape
                },
                indices.iter().flat_map(colour).collect(),
            )?
        }
        (DecodingResult::U8(values), None) => of_bytes(shape, values)?,
        (DecodingResult::F32(values), None) => numbers(values),
        (DecodingResult::F64(values), None) => numbers(values.iter().map(|&x| x as f32).collect()),
        (DecodingResult::I16(values), None) => numbers(values.iter().map(|&n| n.into()).collect()),
        (DecodingResult::I32(values), None) => numbers(values.iter().map(|&n| n as f32).collect()),
        _ => return Err(Cause::PixelType("an unusual TIFF".into())),
    };
    Ok((Image { has_more, ..image }, orientation))
}

/// A TIFF with a palette, with its first directory changed to say that the indices are greys.
fn as_grey(bytes: &[u8]) -> Option<Vec<u8>> {
    let big_endian = bytes.starts_with(b"MM");
    let number = |at: usize, width: usize| {
        let mut digits = bytes.get(at..at + width)?.to_vec();
        if !big_endian {
            digits.reverse();
        }
        Some(
            digits
                .iter()
                .fold(0, |number, &digit| number << 8 | usize::from(digit)),
        )
    };
    let directory = number(4, 4)?;
    let mut entries = (0..number(directory, 2)?).map(|entry| directory + 2 + 12 * entry);
    let photometric = entries.find(|&at| number(at, 2) == Some(262))?;
    let mut bytes = bytes.to_vec();
    *bytes.get_mut(photometric + 8 + usize::from(big_endian))? = 1;
    Some(bytes)
}
