//! Times real training steps.

use std::time::Instant;

use lievae_backend::{Array, Device, KernelTime};

use crate::data::{Dataset, ImageShape, InMemory, read_batch};
use crate::model::{self, stream};
use crate::train::{Calibration, MEANS, Phase, State, Trainer};
use crate::{Error, Settings};

/// The first steps compile the plan and touch its memory.
const WARM_UP: usize = 4;

/// A trainer whose every step is of one phase, with no diagnostic ever due and, in Phase 2, every
/// hinge active. Its steps are otherwise those of a real run, the reading of the batch included.
///
/// # Errors
/// [`Error::Settings`] if the model has no such phase; those of [`Trainer::new`].
pub fn trainer<'d>(
    settings: &Settings,
    data: &'d dyn Dataset,
    phase: Phase,
    device: Device,
) -> Result<Trainer<'d>, Error> {
    const ENDLESS: u64 = 1 << 40;
    if phase == Phase::Two && !settings.model.has_phase2() {
        let model = settings.model.name();
        return Err(Error::Settings(format!("the model {model} has no Phase 2")));
    }
    let mut settings = settings.clone();
    settings.phase1_steps = None;
    (settings.steps, settings.diagnose_every) = (Some(ENDLESS), ENDLESS);
    (settings.phase1_epochs, settings.phase2_epochs) = (1, u64::from(phase == Phase::Two));
    // Running means that never move keep C·D̄ above Δ̄. The arithmetic is the same at any decay.
    settings.phase2_decay = 1.0 - 1e-6;
    warm(data);
    let model = model::named(&settings, data.shape());
    let mut state = State::new(&settings, &*model, data)?;
    if phase == Phase::Two {
        state.model.step = ENDLESS / 2;
        state.calibration = Some(Calibration {
            calibrated: 2.0,
            adapted: 2.0,
        });
        state.variables.extend(MEANS.map(|name| {
            (
                name.into(),
                Array::from_fn(&[settings.pairs().len()], |_| 1.0),
            )
        }));
    }
    Trainer::resume(state, model, data, device)
}

/// Reads images from all over the data. A renderer builds each of its scenes when it is first asked
/// for, which a run does within seconds, and a timing of a few small batches would never finish.
fn warm(data: &dyn Dataset) {
    let noise = stream("warm", 0, 0);
    let words = (0..).flat_map(|index| noise.bits(index));
    let indices: Vec<_> = words
        .take(data.len().min(4096))
        .map(|word| word as usize % data.len())
        .collect();
    let mut pixels = vec![0; 64 * data.shape().bytes()];
    for indices in indices.chunks(64) {
        read_batch(
            data,
            indices,
            &mut pixels[..indices.len() * data.shape().bytes()],
        );
    }
}

/// The median time of a step, in milliseconds, over `steps` timings of a [`trainer`].
///
/// # Errors
/// Those of [`Trainer::new`] and [`Trainer::advance`].
pub fn ms_per_step(
    settings: &Settings,
    data: &dyn Dataset,
    phase: Phase,
    device: Device,
    steps: usize,
) -> Result<f64, Error> {
    let mut trainer = trainer(settings, data, phase, device)?;
    // A GPU is timed over runs of steps, so that the host queues ahead as it does in training.
    let run = if matches!(device, Device::Cuda(_)) {
        u64::MAX
    } else {
        1
    };
    median_ms(steps, || Ok(trainer.advance(run)?.len()))
}

/// The median time, in milliseconds, to encode a batch and decode it again, over `timings` timings.
///
/// # Errors
/// Those of [`State::new`] and of [`Inference`](crate::Inference).
pub fn ms_per_inference(
    settings: &Settings,
    data: &dyn Dataset,
    device: Device,
    timings: usize,
) -> Result<f64, Error> {
    let mut model = State::new(settings, &*model::named(settings, data.shape()), data)?
        .model
        .on(device)?;
    let indices: Vec<_> = (0..data.len()).cycle().take(settings.batch).collect();
    // Small batches are timed in runs, as the clock and the caches need.
    let run = 64usize.div_ceil(settings.batch);
    median_ms(timings, || {
        for _ in 0..run {
            let codes = model.encode(data, &indices)?;
            model.decode(&codes.mu, &codes.logits)?;
        }
        Ok(run)
    })
}

/// `work` returns how many times it has done what is timed.
fn median_ms(timings: usize, mut work: impl FnMut() -> Result<usize, Error>) -> Result<f64, Error> {
    let mut times = Vec::new();
    for _ in 0..WARM_UP + timings.max(1) {
        let start = Instant::now();
        let count = work()?;
        times.push(start.elapsed().as_secs_f64() * 1e3 / count as f64);
    }
    let times = &mut times[WARM_UP..];
    times.sort_by(f64::total_cmp);
    Ok(times[(times.len() - 1) / 2].midpoint(times[times.len() / 2]))
}

/// Where the time of a step goes.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Kernels of one name together, the slowest first.
    pub kernels: Vec<KernelTime>,
    /// The operations a second that the device was measured to reach at best; only for a CPU.
    pub peak: Option<f64>,
}

impl Profile {
    /// From the least time that each kernel took in any of the runs.
    fn new(runs: Vec<Vec<KernelTime>>, peak: Option<f64>) -> Self {
        let mut kernels: Vec<KernelTime> = Vec::new();
        for (index, kernel) in runs[0].iter().enumerate() {
            let seconds = runs
                .iter()
                .map(|run| run[index].seconds)
                .fold(f64::INFINITY, f64::min);
            match kernels.iter_mut().find(|known| known.name == kernel.name) {
                Some(known) => {
                    (known.seconds, known.operations) = (
                        known.seconds + seconds,
                        known.operations + kernel.operations,
                    )
                }
                None => kernels.push(KernelTime {
                    seconds,
                    ..kernel.clone()
                }),
            }
        }
        kernels.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Self { kernels, peak }
    }
}

/// Times each kernel of a step.
///
/// # Errors
/// Those of [`ms_per_step`]; [`Error::Backend`] if the device cannot.
pub fn profile(
    settings: &Settings,
    data: &dyn Dataset,
    phase: Phase,
    device: Device,
) -> Result<Profile, Error> {
    let (runs, peak) = trainer(settings, data, phase, device)?.profile(5)?;
    Ok(Profile::new(runs, peak))
}

/// Images of random bytes, for timing a preset whose data is not at hand.
///
/// # Errors
/// [`Error::Data`] if there would be none.
pub fn random_images(image: ImageShape, count: usize, seed: u64) -> Result<InMemory, Error> {
    let noise = stream("pixels", seed, 0);
    let bytes = (0..)
        .flat_map(|index| noise.bits(index))
        .flat_map(u32::to_le_bytes);
    Ok(InMemory::new(
        image,
        bytes.take(count * image.bytes()).collect(),
    )?)
}
