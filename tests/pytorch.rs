//! Ten steps of the paper's presets, held to values that PyTorch computed in float64.
//!
//! `pytorch/compare.py` compares every element, and writes the fixtures with their tolerances.

use std::collections::BTreeMap;
use std::path::Path;

use lievae::data::{Dataset, InMemory, read_batch};
use lievae::model::{self, Weights};
use lievae::selfcheck::{Step, step_inputs};
use lievae::train::{Phase, Record, State, Trainer};
use lievae::{Array, Device, Settings, Trained};

const STEPS: u64 = 10;
const CASES: [(&str, Phase); 4] = [
    ("3dshapes", Phase::One),
    ("3dshapes", Phase::Two),
    ("dsprites", Phase::One),
    ("dsprites", Phase::Two),
];

/// By case and by quantity: PyTorch's value, and the tolerance.
type Fixtures = BTreeMap<String, BTreeMap<String, [f64; 2]>>;

struct Trace {
    name: String,
    start: Step,
    records: Vec<Record>,
    first: State,
    last: State,
}

impl Trace {
    fn new(preset: &str, phase: Phase, device: Device) -> Self {
        let mut settings = Settings::preset(preset).unwrap();
        settings.batch = 6;
        if phase == Phase::Two {
            // PyTorch takes D and Δ as written, which needs generators that have grown; and at the
            // presets' weight the hinge would be lost in the rounding of the other terms.
            (settings.init_scale, settings.lambda_unc) = (0.03, 10.0);
        }
        let rendered = settings.open_data().unwrap();
        let mut start = Step::new(&settings, rendered.shape(), phase).unwrap();
        // Phase 2 begins after one step, so that Adam's corrections still suit its zero moments.
        let Trained {
            settings: long,
            step,
            ..
        } = &mut start.state.model;
        if phase == Phase::Two {
            const LONG: u64 = 1_000_000;
            (long.steps, long.phase2_epochs, long.c_freeze_epochs) = (Some(LONG), LONG, LONG);
            *step = 1;
        }
        let indices: Vec<_> = (0..start.data.len()).map(|k| 36_913 * k).collect();
        let mut pixels = vec![0; indices.len() * rendered.shape().bytes()];
        read_batch(&*rendered, &indices, &mut pixels);
        start.data = InMemory::new(rendered.shape(), pixels).unwrap();

        let model = model::named(&settings, rendered.shape());
        let mut trainer = Trainer::resume(start.state.clone(), model, &start.data, device).unwrap();
        let mut records = trainer.advance(1).unwrap();
        let first = trainer.state().unwrap();
        records.extend(trainer.advance(STEPS - 1).unwrap());
        let last = trainer.state().unwrap();
        let name = format!("{preset}-{}", u8::from(phase));
        Self {
            name,
            start,
            records,
            first,
            last,
        }
    }

    /// A term of a step, or the norm of a parameter's first gradient or of its whole change.
    fn quantity(&self, name: &str) -> f64 {
        let norm = |xs: &mut dyn Iterator<Item = f32>| xs.map(f64::from).fold(0.0, f64::hypot);
        match name.split_once(' ').unwrap() {
            ("gradient", parameter) => {
                let moment = &self.first.variables[&format!("adam.m.{parameter}")];
                norm(&mut moment.data.iter().copied()) / f64::from(0.1_f32)
            }
            ("change", parameter) => {
                let [old, new] = [&self.start.state, &self.last]
                    .map(|state| &state.model.weights[parameter].data);
                norm(&mut old.iter().zip(new).map(|(old, new)| new - old))
            }
            (term, step) => self.records[step.parse::<usize>().unwrap() - 1].terms[term].into(),
        }
    }

    /// Every step's images and noise, by the names of `Model.forward`'s arguments.
    fn inputs(&self) -> Weights {
        let model = &self.start.state.model;
        let each = (0..STEPS).flat_map(|k| {
            let (images, noise) =
                step_inputs::<f64>(&model.settings, &self.start.data, model.step + k);
            let coin = Array::new(&[], vec![noise.use_g_hat.into()]);
            let [x, normal, gumbel] = [images, noise.normal, noise.gumbel]
                .map(|x| Array::new(&x.shape, x.map(|x| x as f32).data));
            [
                ("x", x),
                ("normal", normal),
                ("gumbel", gumbel),
                ("use_g_hat", coin),
            ]
            .map(|(name, array)| (format!("{name}.{}", k + 1), array))
        });
        each.collect()
    }
}

#[test]
fn ten_steps_agree_with_pytorchs_values() {
    let fixtures: Fixtures = serde_json::from_str(include_str!("pytorch/fixtures.json")).unwrap();
    let on_each = |device| CASES.map(|case| (case, device));
    for ((preset, phase), device) in Device::available().into_iter().flat_map(on_each) {
        let trace = Trace::new(preset, phase, device);
        assert!(!fixtures[&trace.name].is_empty());
        for (name, &[expected, tolerance]) in &fixtures[&trace.name] {
            let found = trace.quantity(name);
            assert!(
                (found - expected).abs() <= tolerance,
                "{} on {device}: {name} is {found}, not {expected} ± {tolerance:e}",
                trace.name
            );
        }
    }
}

#[test]
#[ignore = "the first half of tests/pytorch/compare.py, which runs it"]
fn write_traces() {
    let root = std::env::var_os("LIEVAE_TRACES").expect("LIEVAE_TRACES names a folder");
    for (preset, phase) in CASES {
        let trace = Trace::new(preset, phase, Device::default());
        let folder = Path::new(&root).join(&trace.name);
        std::fs::create_dir_all(&folder).unwrap();
        let mut start = trace.start.state.clone();
        start.variables.extend(trace.inputs());
        start.model.save(&folder.join("model.safetensors")).unwrap();
        for (name, state) in [
            ("start", &start),
            ("first", &trace.first),
            ("last", &trace.last),
        ] {
            state
                .save(&folder.join(format!("{name}.safetensors")))
                .unwrap();
        }
        std::fs::write(
            folder.join("records.json"),
            serde_json::to_string(&trace.records).unwrap(),
        )
        .unwrap();
    }
}
