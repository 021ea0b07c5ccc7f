//! The built-in data sets, against known values and against real frames where those are at hand.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use lievae::data::{Cache, DSprites, Dataset, Factors, ImageShape, InMemory, Shapes3d, read_batch};

/// One of DeepMind's sample files, which are not part of this repository.
fn sample(name: &str) -> Option<PathBuf> {
    let path = [env!("CARGO_MANIFEST_DIR"), "../shared/samples", name]
        .iter()
        .collect::<PathBuf>();
    if !path.exists() {
        // Unlike `eprintln!`, this shows even when the test passes.
        writeln!(io::stderr().lock(), "skipped: {name} is absent").unwrap();
        return None;
    }
    Some(path)
}

fn image(data: &dyn Dataset, index: usize) -> Vec<u8> {
    let mut pixels = vec![7; data.shape().bytes()];
    data.read(index, &mut pixels);
    pixels
}

fn image_at(data: &dyn Dataset, indices: &[usize]) -> Vec<u8> {
    image(data, data.factors().unwrap().image_at(indices).unwrap())
}

/// Indices spread over all of `data`, by a stride that shares no factor with its length.
fn spread(data: &dyn Dataset, count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(|k| k * 104_729 % data.len())
}

/// The first and last column, then row, of the 64×64 pixels that pass `test`.
fn extent(pixels: &[u8], test: impl Fn(&[u8]) -> bool) -> [usize; 4] {
    let pixels = pixels.chunks(pixels.len() / 4096).enumerate();
    pixels.filter(|(_, pixel)| test(pixel)).fold(
        [63, 0, 63, 0],
        |[left, right, top, bottom], (i, _)| {
            [
                left.min(i % 64),
                right.max(i % 64),
                top.min(i / 64),
                bottom.max(i / 64),
            ]
        },
    )
}

#[test]
fn the_grids_are_the_official_ones() {
    let (shapes, sprites) = (Shapes3d::new(), DSprites::new());
    assert_eq!(
        (shapes.len(), shapes.shape().to_string()),
        (480_000, "64×64×3".into())
    );
    assert_eq!(
        (sprites.len(), sprites.shape().to_string()),
        (737_280, "64×64×1".into())
    );
    assert_eq!(
        shapes.factors().unwrap().of(48_000 + 2 * 480 + 3 * 15 + 4),
        [1, 0, 2, 0, 3, 4]
    );
    assert_eq!(sprites.factors().unwrap().of(737_279), [2, 5, 39, 31, 31]);
}

#[test]
fn shapes3d_has_the_official_mean_and_deviation() {
    // As published by nmichlo/disent, which averages each image's own mean and deviation.
    let official = [(0.5026, 0.2941), (0.5788, 0.3444), (0.6034, 0.3662)];
    let data = Shapes3d::new();
    // Every triple of hues, four times over, with the views taken in turn.
    let images: Vec<_> = (0..4000)
        .map(|k| image(&data, k % 1000 * 480 + k * 7 % 480))
        .collect();
    for (channel, (mean, deviation)) in official.into_iter().enumerate() {
        let mut found = (0.0, 0.0);
        for image in &images {
            let values = image[channel..]
                .iter()
                .step_by(3)
                .map(|&value| f64::from(value) / 255.0);
            let [first, second] =
                [1, 2].map(|power| values.clone().map(|x| x.powi(power)).sum::<f64>() / 4096.0);
            found.0 += first / images.len() as f64;
            found.1 += (second - first * first).sqrt() / images.len() as f64;
        }
        assert!(
            (found.0 - mean).abs() < 0.005 && (found.1 - deviation).abs() < 0.005,
            "{found:?}"
        );
    }
}

#[test]
fn shapes3d_objects_have_their_real_extents() {
    let data = Shapes3d::new();
    // Scale, shape and orientation, and the extent measured on a real frame.
    for (view, real) in [
        ([0, 0, 7], [24, 39, 38, 54]),
        ([0, 1, 14], [25, 38, 37, 54]),
        ([0, 2, 14], [24, 39, 36, 52]),
        ([0, 3, 14], [26, 37, 26, 52]),
        ([7, 3, 14], [21, 42, 7, 52]),
    ] {
        let green_in_a_red_room = image_at(&data, &[[0, 0, 3], view].concat());
        let found = extent(&green_in_a_red_room, |rgb| rgb[1] > rgb[0].max(rgb[2]));
        assert!(
            found.iter().zip(real).all(|(a, b)| a.abs_diff(b) <= 1),
            "{view:?}: {found:?}"
        );
    }
}

/// The GIF's frames as RGB. It enlarges pixels 3.5 times and dithers them, inside a border.
fn real_shapes3d_frames(path: PathBuf) -> Vec<Vec<f64>> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    let decoder = options.read_info(File::open(path).unwrap()).unwrap();
    let mut screen = vec![vec![[0; 4]; decoder.width().into()]; decoder.height().into()];
    let mut frames = Vec::new();
    for frame in decoder {
        let frame = frame.unwrap();
        let [left, top, width] = [frame.left, frame.top, frame.width].map(usize::from);
        for (i, &rgba) in frame
            .buffer
            .as_chunks()
            .0
            .iter()
            .enumerate()
            .filter(|(_, rgba)| rgba[3] > 0)
        {
            screen[top + i / width][left + i % width] = rgba;
        }
        let shrunk = (0..64 * 64 * 3).map(|i| {
            let (top, left) = (7 * (i / 192) / 2 + 1, (7 * (i / 3 % 64) + 3) / 2);
            let at =
                |k: usize| screen[(top + k / 3).clamp(3, 223)][(left + k % 3).clamp(3, 223)][i % 3];
            (0..9).map(|k| f64::from(at(k))).sum::<f64>() / 9.0
        });
        frames.push(shrunk.collect());
    }
    frames
}

#[test]
fn shapes3d_is_close_to_the_real_frames() {
    let Some(path) = sample("3dshapes/3dshapes.gif") else {
        return;
    };
    let sweeps: Vec<_> = (0..15)
        .map(|orientation| [0, 6, 3, 0, 0, orientation])
        .chain((1..4).map(|shape| [0, 6, 3, 0, shape, 14]))
        .chain((1..8).map(|scale| [0, 6, 3, scale, 3, 14]))
        .chain((4..13).map(|object| [0, 6, object % 10, 7, 3, 14]))
        .chain([7, 8, 9, 0, 1, 5].map(|wall| [0, wall, 2, 7, 3, 14]))
        .chain((1..4).map(|floor| [floor, 5, 2, 7, 3, 14]))
        .chain((2..6).map(|wall| [0, wall, 2, 7, 3, 14]))
        .chain((4..10).map(|floor| [floor, 5, 2, 7, 3, 14]))
        .collect();
    let (data, frames) = (Shapes3d::new(), real_shapes3d_frames(path));
    assert_eq!(frames.len(), sweeps.len());

    let mut total = 0.0;
    for (real, indices) in frames.iter().zip(&sweeps) {
        let differences = real
            .iter()
            .zip(image_at(&data, indices))
            .map(|(a, b)| a - f64::from(b));
        let error = differences.map(f64::abs).sum::<f64>() / real.len() as f64;
        assert!(error < 4.0, "{indices:?} is off by {error:.2} levels");
        total += error;
    }
    let mean = total / frames.len() as f64;
    println!("mean absolute error: {mean:.2} of 255");
    assert!(mean < 2.3);
}

#[test]
fn dsprites_is_binary_with_the_official_mean() {
    let data = DSprites::new();
    let pixels: Vec<_> = spread(&data, 5000)
        .flat_map(|index| image(&data, index))
        .collect();
    assert!(pixels.iter().all(|pixel| matches!(pixel, 0 | 255)));
    let mean = pixels.iter().filter(|&&pixel| pixel == 255).count() as f64 / pixels.len() as f64;
    assert!((mean - 0.042_494).abs() < 2e-4, "{mean}");
}

#[test]
fn a_dsprites_square_lies_where_its_factors_say() {
    let square = image_at(&DSprites::new(), &[0, 5, 0, 31, 0]);
    assert_eq!(extent(&square, |pixel| pixel == [255]), [38, 57, 6, 25]);
    assert_eq!(square.iter().filter(|&&pixel| pixel == 255).count(), 400);
}

#[test]
fn dsprites_is_within_a_pixel_of_the_real_frames() {
    let Some(path) = sample("dsprites/dsprites_real_subset.npz") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let (real, data) = (
        Cache::new(folder.path()).quiet().open(&path).unwrap(),
        DSprites::new(),
    );
    let wrong = (0..real.len()).map(|index| {
        let drawn = image_at(&data, &real.factors().unwrap().of(index));
        image(&*real, index)
            .iter()
            .zip(&drawn)
            .filter(|(a, b)| a != b)
            .count()
    });
    let (total, worst) = wrong.fold((0, 0), |(total, worst), n| (total + n, n.max(worst)));
    println!(
        "{total} wrong pixels in {} images, at worst {worst}",
        real.len()
    );
    assert!(real.len() == 258 && total < 258 && worst <= 8);
}

#[test]
fn a_batch_is_its_images_in_order() {
    let data = Shapes3d::new();
    let indices: Vec<_> = spread(&data, 40).chain([0, 0]).collect();
    let mut batch = vec![0; indices.len() * data.shape().bytes()];
    read_batch(&data, &indices, &mut batch);
    let fresh = Shapes3d::new();
    assert!(
        batch
            == indices
                .iter()
                .flat_map(|&index| image(&fresh, index))
                .collect::<Vec<_>>()
    );
}

#[test]
#[should_panic = "no image 480000"]
fn an_index_past_the_end_does_not_wrap_around() {
    image(&Shapes3d::new(), 480_000);
}

#[test]
fn bytes_in_memory_must_be_whole_images() {
    let shape = ImageShape {
        height: 1,
        width: 2,
        channels: 1,
    };
    let data = InMemory::new(shape, vec![0, 0, 0, 1]).unwrap();
    assert_eq!((data.len(), image(&data, 1)), (2, vec![0, 1]));
    assert!(InMemory::new(shape, vec![0; 3]).is_err());
    assert!(InMemory::new(shape, vec![]).is_err());
    assert!(InMemory::new(ImageShape { width: 0, ..shape }, vec![0]).is_err());
}

#[test]
fn a_table_of_factors_is_a_grid_only_when_whole_and_in_order() {
    let table = |indices: &[usize]| Factors::table(&[("a", 2), ("b", 2)], indices.into());
    let grid = table(&[0, 0, 0, 1, 1, 0, 1, 1]).unwrap();
    assert_eq!(
        [grid.image_at(&[1, 0]), grid.image_at(&[0, 2])],
        [Some(2), None]
    );
    let shuffled = table(&[0, 0, 1, 0, 0, 1, 1, 1]).unwrap();
    assert_eq!(
        (shuffled.of(1), shuffled.image_at(&[1, 0])),
        (vec![1, 0], None)
    );
    assert!(!table(&[0, 0, 0, 1]).unwrap().is_grid());
    assert!(table(&[0, 2]).is_err() && table(&[0]).is_err());
}
