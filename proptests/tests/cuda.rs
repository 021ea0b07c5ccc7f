//! What only a CUDA device has: tilings, graphs, and data that stays on it. The other
//! back-end tests include the GPU wherever there is one.

use lievae::backend::{Graph, Session, cuda};
use lievae::data::ImageShape;
use lievae::selfcheck::Step;
use lievae::train::Phase;
use lievae::{Array, Device, Precision, Settings};
use lievae_proptests::gpu;

#[test]
fn every_tiling_equals_the_plain_kernel_at_every_precision() {
    let Some(_) = gpu("tilings") else { return };
    let graph = Graph::new();
    // Whole runs of four channels, and ragged ones; sums in one part, and in several.
    for (k, [samples, size, large, small]) in
        [[2, 18, 12, 36], [9, 16, 3, 13]].into_iter().enumerate()
    {
        let x = graph.read(&format!("x{k}"), &[samples, size, size, large]);
        let w = graph.read(&format!("w{k}"), &[small, large, 4, 4]);
        for (slot, gradient) in x
            .conv(w)
            .square()
            .gradients(&[x, w])
            .into_iter()
            .enumerate()
        {
            graph.write(&format!("gradient {k} {slot}"), gradient);
        }
    }
    graph.write(
        "y",
        graph
            .read("a", &[67, 530])
            .linear(graph.read("b", &[35, 530])),
    );
    let plan = graph.compile();
    for precision in [Precision::F32, Precision::Tf32, Precision::Bf16] {
        assert!(cuda::check_tilings(&plan, precision).unwrap() >= 25);
    }
}

/// The reference is too slow for the full networks, so the CPU, which it vouches for, stands in.
#[test]
fn a_full_size_step_agrees_with_the_cpu() {
    let Some(gpu) = gpu("a full-size step") else {
        return;
    };
    let mut settings = Settings::preset("3dshapes").unwrap();
    // Two samples in each convolution of 32 channels make a product that is tuned.
    (
        settings.batch,
        settings.d,
        settings.init_scale,
        settings.lambda_unc,
    ) = (4, 3, 0.05, 100.0);
    // Among a million ReLUs, one may lie so near its kink that the two devices take different sides,
    // and a gradient then jumps by a percent. That happens at some seeds, and a fault at all of them.
    let mut complaints = Vec::new();
    for seed in 1..=4 {
        settings.seed = seed;
        match disagreement(&settings, gpu) {
            Some(complaint) => complaints.push(complaint),
            None => return,
        }
    }
    panic!("{complaints:#?}");
}

/// The first state variable in which a step on `gpu` has fewer than half of the CPU's digits.
fn disagreement(settings: &Settings, gpu: Device) -> Option<String> {
    let image = ImageShape {
        height: 64,
        width: 64,
        channels: 3,
    };
    let step = Step::new(settings, image, Phase::Two).unwrap();
    let [(_, expected), (_, found)] =
        [Device::default(), gpu].map(|device| step.take(device).unwrap());
    let norm =
        |xs: &mut dyn Iterator<Item = f32>| xs.map(|x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    expected.variables.iter().find_map(|(name, expected)| {
        let both = expected.data.iter().zip(&found.variables[name].data);
        let error = norm(&mut both.map(|(a, b)| a - b));
        let tolerance = Precision::F32.epsilon().sqrt() * norm(&mut expected.data.iter().copied());
        let agrees = error <= tolerance;
        (!agrees).then(|| format!("{name} is off by {error:e}, and {tolerance:e} is allowed"))
    })
}

#[test]
fn rows_of_a_table_and_uploads_past_the_pinned_buffer_arrive_whole() {
    let byte = |row: usize, column: usize| (row * 7 + column * 3 + row / 256) as u8;
    gpu("tables on a GPU");
    // The second table is 75 MiB, and the pinned buffer 64.
    for (device, (rows, width)) in Device::available()
        .into_iter()
        .flat_map(|device| [(device, (5, 7)), (device, (6400, 12_288))])
    {
        let mut session = Session::new(device).unwrap();
        let fill = |rows: std::ops::Range<usize>, bytes: &mut [u8]| {
            rows.zip(bytes.chunks_mut(width)).for_each(|(row, bytes)| {
                (0..width).for_each(|column| bytes[column] = byte(row, column))
            });
        };
        let table = session.table(rows, width, fill).unwrap();
        let graph = Graph::new();
        graph.write(
            "y",
            graph.read_as("x", &[3, width], lievae::backend::DType::U8),
        );
        let program = session.load(&graph.compile()).unwrap();
        for chosen in [[rows - 1, 0, 3], [2, 2, rows / 2]] {
            session.set_rows("x", &[3, width], table, &chosen).unwrap();
            session.run(program).unwrap();
            let expected =
                Array::from_fn(&[3, width], |k| byte(chosen[k / width], k % width).into());
            assert!(session.get("y").unwrap() == expected, "on {device}");
        }
    }
}

#[test]
fn a_plan_still_runs_after_a_larger_one_has_moved_the_arena() {
    let Some(gpu) = gpu("a moved arena") else {
        return;
    };
    let mut session = Session::new(gpu).unwrap();
    let mut programs = Vec::new();
    for size in [40, 400] {
        let graph = Graph::new();
        let x = graph.fill(&[size, 80], 1.0) * graph.read("scale", &[]);
        graph.write(
            "sum",
            x.matmul(x.transpose()).sum_all() / (size * size) as f32,
        );
        programs.push(session.load(&graph.compile()).unwrap());
        for (scale, &program) in [2.0f32, 4.0].into_iter().zip(programs.iter().rev()) {
            session.set("scale", &[], &[scale]).unwrap();
            session.run(program).unwrap();
            assert_eq!(session.get("sum").unwrap().data, [80.0 * scale * scale]);
        }
    }
}
