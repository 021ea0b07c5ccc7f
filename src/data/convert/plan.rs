//! What the images seen so far say about the shape and the scale that all of them should get.

use super::image::{Image, Samples, kept};
use crate::data::{Cause, ImageShape, Options, Size};

/// Under [`Size::Auto`], the most pixels that images may have and keep their size.
const MOST_PIXELS: usize = 128 * 128;

/// How far past black or white, as a share of white, rounding may have carried a value.
const SLACK: f32 = 0.5 / 255.0;

/// The result's shape, and the value of white in images whose format does not fix it.
#[derive(Clone, Copy, PartialEq)]
pub struct Plan {
    pub shape: ImageShape,
    pub white: f32,
}

/// What is known of the source. It does not depend on the order in which the images came.
#[derive(Clone, Copy)]
pub struct Seen {
    /// The shape of one image, and whether another has a different size.
    shape: ImageShape,
    sizes_differ: bool,
    pictures: bool,
    colour: bool,
    /// The greatest value in images whose format does not fix white, and whether any is no integer.
    greatest: Option<f32>,
    fractions: bool,
}

impl Seen {
    /// # Errors
    /// [`Cause::Pixels`] for values that are no brightness.
    pub fn of(
        image: &Image,
        index: usize,
        pictures: bool,
        options: &Options,
    ) -> Result<Self, Cause> {
        let refuse = |problem: String| Err(Cause::Pixels(format!("image {index} has {problem}")));
        let mut seen = Self {
            shape: image.shape,
            sizes_differ: false,
            pictures,
            colour: if pictures {
                image.has_colour()
            } else {
                image.shape.channels > 2
            },
            greatest: None,
            fractions: false,
        };
        if image.white.is_some() {
            return Ok(seen);
        }
        let Some([least, greatest]) = image.extremes() else {
            return refuse("pixels that are NaN or infinite".into());
        };
        if given_range(image, options).is_none() {
            if least < -SLACK || greatest > 65_535.0 {
                let value = if least < -SLACK { least } else { greatest };
                return refuse(format!(
                    "the value {value}, so the range of the pixels is unknown; name black and white, as in --set pixel_range=[-1,1]"
                ));
            }
            seen.greatest = Some(greatest);
            seen.fractions = matches!(&image.samples, Samples::Numbers(numbers) if numbers.iter().any(|&x| x != (x as i32) as f32));
        }
        Ok(seen)
    }

    pub fn and(self, other: Self) -> Self {
        let sides = |seen: Self| [seen.shape.height, seen.shape.width];
        Self {
            sizes_differ: self.sizes_differ || other.sizes_differ || sides(self) != sides(other),
            colour: self.colour || other.colour,
            greatest: self
                .greatest
                .into_iter()
                .chain(other.greatest)
                .reduce(f32::max),
            fractions: self.fractions || other.fractions,
            ..self
        }
    }

    pub fn plan(&self, options: &Options) -> Plan {
        let own = kept(options.crop, self.shape, self.shape);
        let [height, width] = match options.image_size {
            Size::Exactly(sides) => sides,
            Size::Stored if !self.pictures => own,
            _ if self.sizes_differ || self.shape.height * self.shape.width > MOST_PIXELS => [64; 2],
            _ => own,
        };
        let channels = options.channels.unwrap_or(if self.colour { 3 } else { 1 });
        let holds = |white: &f32| self.greatest.unwrap_or(0.0) <= white * (1.0 + SLACK);
        Plan {
            shape: ImageShape {
                height,
                width,
                channels,
            },
            white: [1.0, 255.0].into_iter().find(holds).unwrap_or(65_535.0),
        }
    }

    /// Refuses values that fit their range so badly that another was probably meant.
    pub fn check(&self, plan: Plan) -> Result<(), Cause> {
        let Some(greatest) = self.greatest else {
            return Ok(());
        };
        let overshoots = plan.white > 1.0 && self.fractions && greatest < plan.white / 16.0;
        if overshoots || (plan.white > 255.0 && greatest < 512.0) {
            return Err(Cause::Pixels(format!(
                "its values reach {greatest}, so the range of the pixels is unknown; name black and white, as in --set pixel_range=[0,1]"
            )));
        }
        Ok(())
    }

    /// What was done to the size and the channels, in a few words.
    pub fn treatment(&self, plan: Plan, options: &Options) -> Vec<String> {
        let (target, own) = (plan.shape, [self.shape.height, self.shape.width]);
        let (part, sides) = (
            kept(options.crop, self.shape, target),
            [target.height, target.width],
        );
        let words = |[height, width]: [usize; 2]| format!("{height}×{width}");
        let mut steps = Vec::new();
        if self.sizes_differ {
            let how = if options.crop == crate::data::Crop::None {
                "resized"
            } else {
                "cropped centrally and resized"
            };
            steps.push(format!("{how} from various sizes to {}", words(sides)));
        } else {
            steps
                .extend((part != own).then(|| {
                    format!("cropped from {} to the central {}", words(own), words(part))
                }));
            steps.extend(
                (part != sides)
                    .then(|| format!("resized from {} to {}", words(part), words(sides))),
            );
        }
        steps.extend((self.colour && target.channels == 1).then(|| "made grey".into()));
        steps
    }

    /// How the values were scaled, unless they were bytes from 0 to 255 already.
    pub fn scaling(&self, plan: Plan) -> Option<String> {
        let greatest = self
            .greatest
            .filter(|_| plan.white != 255.0 || self.fractions)?;
        Some(format!(
            "The values reach {greatest}, so 0 is read as black and {} as white",
            plan.white
        ))
    }
}

/// The user's range, if it applies to this image.
pub fn given_range(image: &Image, options: &Options) -> Option<[f32; 2]> {
    let bytes = matches!(image.samples, Samples::Bytes(_));
    let range = options.pixel_range?.map(|value| value as f32);
    (!bytes || (range[0] >= 0.0 && range[1] <= 255.0)).then_some(range)
}
