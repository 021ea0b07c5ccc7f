//! `lievae bench`.

use std::num::NonZero;

use lievae::bench::Profile;
use lievae::data::{ImageShape, Size};
use lievae::train::Phase;
use lievae::{Error, Precision, bench};
use serde_json::json;

use super::Outcome;
use super::device::DeviceOptions;
use super::options::{SettingsOptions, open_and_fit, positive};

/// Time real training steps, with every hinge active
#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    options: SettingsOptions,
    /// The phase: 1 or 2
    #[arg(long, default_value = "1", value_parser = phase)]
    phase: Phase,
    /// How many steps to take the median of
    #[arg(long, value_name = "N", default_value = "20", value_parser = positive::<NonZero<usize>>)]
    steps: NonZero<usize>,
    /// Also give each kernel's time, and on a CPU its share of the measured peak
    #[arg(long)]
    profile: bool,
    /// Time the encoding and decoding of a batch, and not its training
    #[arg(long, conflicts_with_all = ["phase", "profile"])]
    inference: bool,
}

fn phase(text: &str) -> Result<Phase, String> {
    text.parse::<u8>()
        .map_err(|error| error.to_string())?
        .try_into()
}

impl Bench {
    pub fn run(self, choice: &DeviceOptions) -> Result<Outcome, Error> {
        let mut settings = self.options.settings()?;
        let device = choice.at(if self.inference {
            Some(Precision::F32)
        } else {
            settings.precision
        })?;
        let data = if settings.data.is_some() || settings.renderer.is_some() {
            open_and_fit(&mut settings)?
        } else {
            let [height, width] = match settings.images.image_size {
                Size::Exactly(sides) => sides,
                _ => [64; 2],
            };
            Box::new(bench::random_images(
                ImageShape {
                    height,
                    width,
                    channels: settings.images.channels.unwrap_or(3),
                },
                1024,
                settings.seed,
            )?)
        };
        if !self.inference {
            settings.check_memory(&*data, device)?;
        }
        let (ms, work) = match self.inference {
            true => (
                bench::ms_per_inference(&settings, &*data, device, self.steps.get())?,
                "inference".into(),
            ),
            false => (
                bench::ms_per_step(&settings, &*data, self.phase, device, self.steps.get())?,
                format!("Phase {}", self.phase as u8),
            ),
        };
        let (preset, batch, phase, threads) = (
            &settings.preset,
            settings.batch,
            (!self.inference).then_some(self.phase),
            rayon::current_num_threads(),
        );
        let rate = batch as f64 / ms * 1e3;
        let mut outcome = Outcome {
            text: format!(
                "{ms:.2} ms a step, {rate:.0} images/s: {preset}, {work}, batch {batch}, {device}, {threads} threads\nThe images: {}",
                data.description()
            ),
            json: json!({
                "ms_per_step": ms, "images_per_second": rate, "preset": preset, "phase": phase, "batch": batch,
                "precision": device.precision().to_string(), "device": device.to_string(), "threads": threads, "data": data.description(),
            }),
            success: true,
        };
        if self.profile {
            add_profile(
                &mut outcome,
                &bench::profile(&settings, &*data, self.phase, device)?,
            );
        }
        Ok(outcome)
    }
}

fn add_profile(outcome: &mut Outcome, Profile { kernels, peak }: &Profile) {
    outcome
        .text
        .extend(peak.map(|peak| format!("\nThe measured peak is {:.0} GFLOP/s", peak / 1e9)));
    outcome.text += "\n       ms   GFLOP/s  of peak  kernels";
    let mut listed = Vec::new();
    for kernel in kernels {
        let rate = (kernel.operations > 0).then(|| kernel.operations as f64 / kernel.seconds);
        let (gflops, share) = (
            rate.map(|rate| rate / 1e9),
            rate.zip(*peak).map(|(rate, peak)| rate / peak),
        );
        let cells = [
            gflops.map(|gflops| format!("{gflops:.0}")),
            share.map(|share| format!("{:.0}%", 100.0 * share)),
        ]
        .map(Option::unwrap_or_default);
        outcome.text += &format!(
            "\n{:9.3} {:>9} {:>8}  {}",
            kernel.seconds * 1e3,
            cells[0],
            cells[1],
            kernel.name
        );
        listed.push(json!({ "name": kernel.name, "ms": kernel.seconds * 1e3, "gflops": gflops, "share_of_peak": share }));
    }
    outcome.json["kernels"] = listed.into();
    outcome.json["peak_gflops"] = json!(peak.map(|peak| peak / 1e9));
}
