//! Each kind of kernel alone, at the sizes of a 3DShapes step. For a product, an "element" of the
//! throughput is a floating-point operation. Every time includes the copy of the result to its variable.

// `criterion_group!` makes a public function that cannot be given a doc.
#![allow(missing_docs)]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use lievae::backend::{Graph, Session, Tensor, lie};
use lievae::selfcheck::uniform;
use lievae::{Device, reference};

const BATCH: usize = 256;

/// Times `build` of variables with these shapes, which counts as `work` elements.
fn time(
    criterion: &mut Criterion,
    name: &str,
    shapes: &[&[usize]],
    work: usize,
    build: impl for<'g> Fn(&[Tensor<'g>]) -> Tensor<'g>,
) {
    let (graph, mut session) = (Graph::new(), Session::new(Device::default()).unwrap());
    let mut inputs = Vec::new();
    for (slot, shape) in shapes.iter().enumerate() {
        let name = format!("x{slot}");
        session
            .set(&name, shape, &uniform(&name, 0, shape).data)
            .unwrap();
        inputs.push(graph.read(&name, shape));
    }
    graph.write("y", build(&inputs));
    let program = session.load(&graph.compile()).unwrap();
    let mut group = criterion.benchmark_group("kernels");
    group
        .throughput(Throughput::Elements(work as u64))
        .sample_size(20);
    group.bench_function(name, |bencher| {
        bencher.iter(|| session.run(program).unwrap())
    });
}

fn convolutions(criterion: &mut Criterion) {
    for [size, large, small] in [[64, 3, 32], [32, 32, 32], [16, 32, 64], [8, 64, 64]] {
        let (name, work) = (
            format!("{size}x{size}x{large} to {small}"),
            2 * BATCH * size * size / 4 * 16 * large * small,
        );
        let shapes: [&[usize]; 3] = [
            &[BATCH, size, size, large],
            &[BATCH, size / 2, size / 2, small],
            &[small, large, 4, 4],
        ];
        time(criterion, &format!("conv {name}"), &shapes, work, |x| {
            x[0].conv(x[2])
        });
        time(
            criterion,
            &format!("conv_transpose {name}"),
            &shapes,
            work,
            |x| x[1].conv_transpose(x[2]),
        );
        time(
            criterion,
            &format!("conv_weights {name}"),
            &shapes,
            work,
            |x| (x[0].conv(x[2]) * x[1]).gradients(&[x[2]])[0],
        );
    }
}

fn dense_layers(criterion: &mut Criterion) {
    for [inputs, outputs] in [[1024, 256], [400, 1600]] {
        let (name, work) = (
            format!("{inputs} to {outputs}"),
            2 * BATCH * inputs * outputs,
        );
        let shapes: [&[usize]; 3] = [&[BATCH, inputs], &[BATCH, outputs], &[outputs, inputs]];
        time(criterion, &format!("linear {name}"), &shapes, work, |x| {
            x[0].linear(x[2])
        });
        time(
            criterion,
            &format!("linear_inputs {name}"),
            &shapes,
            work,
            |x| x[1].matmul(x[2]),
        );
        time(
            criterion,
            &format!("linear_weights {name}"),
            &shapes,
            work,
            |x| x[1].transpose().matmul(x[0]),
        );
    }
}

fn passes_over_memory(criterion: &mut Criterion) {
    let (images, pixels): (&[usize], _) = (&[BATCH, 64, 64, 3], BATCH * 64 * 64 * 3);
    time(criterion, "squared error", &[images, images], pixels, |x| {
        (x[0].sigmoid() - x[1]).square().sum_all()
    });
    time(criterion, "bias and relu", &[images, &[3]], pixels, |x| {
        (x[0] + x[1]).relu()
    });
    time(criterion, "sum over pixels", &[images], pixels, |x| {
        x[0].sum(0..3)
    });
}

fn exponentials(criterion: &mut Criterion) {
    let matrices: &[usize] = &[BATCH, 20, 20];
    time(criterion, "expm1 of 20x20", &[matrices], BATCH, |x| {
        lie::expm1(x[0], 5)
    });
    time(
        criterion,
        "pair defect of 20x20",
        &[matrices, matrices],
        BATCH,
        |x| lie::pair(x[0] * 0.5, x[1] * 0.5, 5).defect,
    );

    let [x, y] = ["x", "y"].map(|name| {
        reference::nalgebra::DMatrix::from_vec(20, 20, uniform(name, 0, &[400]).data).cast::<f64>()
            / 10.0
    });
    criterion.bench_function("reference/expm of 20x20", |bencher| {
        bencher.iter(|| reference::expm(&x))
    });
    criterion.bench_function("reference/bch_deviation of 20x20", |bencher| {
        bencher.iter(|| reference::bch_deviation(&x, &y))
    });
}

criterion_group!(
    kernels,
    convolutions,
    dense_layers,
    passes_over_memory,
    exponentials
);
criterion_main!(kernels);
