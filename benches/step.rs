//! A whole step of training in each phase, and the compilation of its plan. An "element" of the
//! throughput is an image.

// `criterion_group!` makes a public function that cannot be given a doc.
#![allow(missing_docs)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lievae::train::{self, Phase};
use lievae::{Device, Settings, bench, model};

fn steps(criterion: &mut Criterion) {
    for preset in ["3dshapes", "dsprites"] {
        let settings = Settings::preset(preset).unwrap();
        let data = settings.open_data().unwrap();
        let model = model::named(&settings, data.shape());
        for phase in [Phase::One, Phase::Two] {
            let mut group =
                criterion.benchmark_group(format!("{preset} phase {}", u8::from(phase)));
            group.sample_size(10);
            group.bench_function("compile", |bencher| {
                bencher.iter(|| train::plan(&*model, &settings, data.shape(), phase).staged())
            });
            let mut trainer = bench::trainer(&settings, &*data, phase, Device::default()).unwrap();
            group.throughput(Throughput::Elements(settings.batch as u64));
            group.bench_function("step", |bencher| {
                bencher.iter(|| trainer.advance(1).unwrap())
            });
        }
    }
}

criterion_group!(step, steps);
criterion_main!(step);
