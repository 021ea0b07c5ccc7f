//! Files and their cache: what is read is what was written, and the rest is refused by name.

use std::{
    fs::{self, File},
    io::{self, Cursor, Write},
    path::{Path, PathBuf},
    thread,
};

use lievae::data::{Cache, DSprites, Dataset, Shapes3d, read_batch};
use npyz::{AutoSerialize, Order, WriteOptions, WriterBuilder};
use rust_hdf5::{H5File, H5Type, Selection};
use tempfile::TempDir;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

/// A folder with one source file and a cache of its own.
struct Sandbox(TempDir);

impl Sandbox {
    fn with(bytes: &[u8]) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::write(sandbox.source(), bytes).unwrap();
        sandbox
    }

    fn source(&self) -> PathBuf {
        self.0.path().join("pictures.data")
    }

    fn cache(&self) -> Cache {
        Cache::new(self.0.path().join("cache")).quiet()
    }

    fn open(&self) -> Box<dyn Dataset> {
        self.cache().open(&self.source()).unwrap()
    }

    fn cached(&self, extension: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.cache().folder())
            .unwrap()
            .map(|file| file.unwrap().path());
        files
            .filter(|path| path.extension().unwrap() == extension)
            .collect()
    }
}

/// Bytes with no short period, so that one out of place shows.
fn noise(dims: &[u64]) -> Vec<u8> {
    (0..dims.iter().product())
        .map(|i: u64| (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect()
}

fn pixels(data: &dyn Dataset) -> Vec<u8> {
    let mut pixels = vec![0; data.len() * data.shape().bytes()];
    read_batch(data, &Vec::from_iter(0..data.len()), &mut pixels);
    pixels
}

fn npy_in<T: AutoSerialize>(order: Order, dims: &[u64], values: &[T]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let options = WriteOptions::<T>::new()
        .default_dtype()
        .order(order)
        .shape(dims);
    let mut writer = options.writer(&mut bytes).begin_nd().unwrap();
    values.iter().for_each(|value| writer.push(value).unwrap());
    writer.finish().unwrap();
    bytes
}

fn npy<T: AutoSerialize>(dims: &[u64], values: &[T]) -> Vec<u8> {
    npy_in(Order::C, dims, values)
}

fn noise_npy(dims: &[u64]) -> Vec<u8> {
    npy(dims, &noise(dims))
}

fn npz(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    for (key, bytes) in members {
        archive.start_file(format!("{key}.npy"), options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn hdf5(build: impl FnOnce(&H5File)) -> Vec<u8> {
    let sandbox = Sandbox::with(&[]);
    let file = H5File::create(sandbox.source()).unwrap();
    build(&file);
    file.close().unwrap();
    fs::read(sandbox.source()).unwrap()
}

/// Adds an array, compressed in chunks unless `chunk` is empty.
fn put<T: H5Type>(file: &H5File, key: &str, dims: &[u64], chunk: &[u64], values: &[T]) {
    let mut array = file.new_dataset::<T>().shape(dims);
    if !chunk.is_empty() {
        array = array.chunk(chunk).deflate(1);
    }
    array.create(key).unwrap().write_raw(values).unwrap();
}

fn noise_hdf5(key: &str, dims: &[u64], chunk: &[u64]) -> Vec<u8> {
    hdf5(|file| put(file, key, dims, chunk, &noise(dims)))
}

#[test]
fn every_container_gives_back_its_pixels() {
    for (dims, shape) in [
        (&[5, 6, 7][..], "6×7×1"),
        (&[5, 6, 7, 1], "6×7×1"),
        (&[5, 6, 7, 3], "6×7×3"),
    ] {
        for key in ["images", "imgs"] {
            for file in [
                noise_npy(dims),
                npz(&[(key, noise_npy(dims))]),
                noise_hdf5(key, dims, &[]),
            ] {
                let sandbox = Sandbox::with(&file);
                let data = sandbox.open();
                assert_eq!((data.len(), data.shape().to_string()), (5, shape.into()));
                assert_eq!(pixels(&*data), noise(dims));
                assert_eq!(
                    (data.description(), data.factors()),
                    ("pictures.data".into(), None)
                );
            }
        }
    }
}

#[test]
fn any_order_of_axes_and_any_number_type_gives_the_same_images() {
    let [n, h, w] = [5, 6, 7];
    let bytes = noise(&[5, 6, 7, 3]);
    let at = |image, y, x, c| bytes[((image * h + y) * w + x) * 3 + c];
    let all = 0..bytes.len();
    let first = Vec::from_iter(
        all.clone()
            .map(|i| at(i / (3 * h * w), i / w % h, i % w, i / (h * w) % 3)),
    );
    let fortran =
        Vec::from_iter(all.map(|i| at(i % n, i / n % h, i / (n * h) % w, i / (n * h * w))));
    let unit = Vec::from_iter(first.iter().map(|&byte| f32::from(byte) / 255.0));
    let wide = Vec::from_iter(bytes.iter().map(|&byte| i64::from(byte)));
    for file in [
        npy(&[5, 3, 6, 7], &first),
        npy(&[5, 6, 7, 3], &wide),
        npy_in(Order::Fortran, &[5, 6, 7, 3], &fortran),
        npz(&[("any", npy_in(Order::Fortran, &[5, 6, 7, 3], &fortran))]),
        hdf5(|file| put(file, "any", &[5, 3, 6, 7], &[2, 2, 4, 4], &unit)),
    ] {
        assert_eq!(pixels(&*Sandbox::with(&file).open()), bytes);
    }
}

#[test]
fn chunks_of_any_shape_are_pieced_together() {
    for (dims, chunk) in [
        (&[9, 10, 7, 3][..], &[4, 4, 4, 2][..]),
        (&[9, 10, 7, 3], &[1, 10, 7, 3]),
        (&[9, 10, 7], &[5, 2, 4]),
        // Several slabs, the last of them short, of several blocks each.
        (&[900, 64, 64, 3], &[400, 4, 4, 1]),
    ] {
        let sandbox = Sandbox::with(&noise_hdf5("images", dims, chunk));
        assert!(
            pixels(&*sandbox.open()) == noise(dims),
            "chunks of {chunk:?}"
        );
    }
}

#[test]
fn hdf5_s_links_are_followed() {
    let dims = [5, 6, 7];
    let file = hdf5(|file| {
        // This one has a usual name too, and must not be taken in the link's place.
        put(file, "data", &dims, &[], &[9u8; 210]);
        put(file, "stored", &dims, &[], &noise(&dims));
        put(file, "kinds", &[5], &[], &[4i32, 2, 4, 7, 2]);
        file.create_soft_link("images", "/stored").unwrap();
        file.root_group().link("labels", "/kinds").unwrap();
    });
    let sandbox = Sandbox::with(&file);
    let data = sandbox.open();
    assert_eq!(pixels(&*data), noise(&dims));
    assert_eq!(data.factors().unwrap().of(3), [2]);
}

#[test]
fn a_virtual_array_is_refused_unless_its_sources_are_there() {
    let (dims, all) = ([5, 6, 7], || Selection::All);
    let view = |key: &str, source: &str| {
        hdf5(|file| {
            let array = file.new_dataset::<u8>().shape(dims);
            let array = array.virtual_mapping(all(), source, "stored", dims, all());
            array.create(key).unwrap();
        })
    };
    let sandbox = Sandbox::with(&view("images", "part.h5"));
    let write = |name, bytes| fs::write(sandbox.0.path().join(name), bytes).unwrap();
    let refused = |name: &str| {
        let message = sandbox.cache().open(&sandbox.source()).err().unwrap();
        let expected = format!("its images are virtual, and come from `stored` in {name}");
        assert!(message.to_string().contains(&expected), "{message}");
    };
    refused("part.h5");
    write("part.h5", noise_hdf5("renamed", &dims, &[]));
    refused("part.h5");
    write("part.h5", view("stored", "deeper.h5"));
    refused("deeper.h5");
    write("deeper.h5", noise_hdf5("stored", &dims, &[]));
    assert_eq!(pixels(&*sandbox.open()), noise(&dims));
}

#[test]
fn hdf5_may_follow_a_large_block_of_the_writer_s_own() {
    let (sandbox, dims) = (Sandbox::with(&[]), [5, 6, 7]);
    let file = H5File::options().userblock(1 << 16);
    let file = file.create(sandbox.source()).unwrap();
    put(&file, "images", &dims, &[], &noise(&dims));
    file.close().unwrap();
    assert_eq!(pixels(&*sandbox.open()), noise(&dims));
}

#[test]
fn files_from_h5py_are_read_right() {
    for name in ["h5py_default.h5", "h5py_latest.h5"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../shared/samples/formats")
            .join(name);
        let Ok(file) = fs::read(&path) else {
            return writeln!(io::stderr().lock(), "skipped: {name} is absent").unwrap();
        };
        let sandbox = Sandbox::with(&file);
        let data = sandbox.open();
        let value =
            |i: usize| (i / 12_288 + 3 * (i / 192 % 64) + 5 * (i / 3 % 64) + 7 * (i % 3)) % 251;
        assert!(
            pixels(&*data)
                .into_iter()
                .map(usize::from)
                .eq((0..120 * 12_288).map(value))
        );
        assert_eq!(data.factors().unwrap().of(77), [77; 6]);
    }
}

#[test]
fn only_the_whole_file_decides_that_pixels_are_binary() {
    let dims = [1100, 64, 64];
    let mut bits: Vec<_> = noise(&dims).iter().map(|byte| byte % 2).collect();
    let scaled: Vec<_> = bits.iter().map(|bit| bit * 255).collect();
    assert!(pixels(&*Sandbox::with(&npy(&dims, &bits)).open()) == scaled);
    for end in [0, bits.len() - 1] {
        bits[end] = 2;
        assert!(pixels(&*Sandbox::with(&npy(&dims, &bits)).open()) == bits);
        bits[end] = 0;
    }
}

#[test]
fn dsprites_classes_become_its_factors_and_its_pickle_stays_shut() {
    let classes = [0i64, 2, 5, 39, 0, 31, 0, 1, 0, 7, 8, 9];
    let archive = npz(&[
        ("metadata", b"not even an array".into()),
        ("imgs", noise_npy(&[2, 4, 4])),
        ("latents_classes", npy(&[2, 6], &classes)),
    ]);
    let hierarchy = hdf5(|file| {
        put(file, "imgs", &[2, 4, 4], &[], &[0u8; 32]);
        file.create_group("latents").unwrap();
        put(file, "latents/classes", &[2, 6], &[], &classes);
    });
    for file in [archive, hierarchy] {
        let sandbox = Sandbox::with(&file);
        let data = sandbox.open();
        let factors = data.factors().unwrap();
        assert_eq!(factors.names(), DSprites::new().factors().unwrap().names());
        assert_eq!(
            [factors.of(0), factors.of(1)],
            [[2, 5, 39, 0, 31], [1, 0, 7, 8, 9]]
        );
    }
}

#[test]
fn shapes3d_label_values_become_indices() {
    let sandbox = Sandbox::with(&hdf5(|file| {
        let labels = [0.1, 0.9, 0.3, 0.75 + 1.0 / 7.0, 3.0, 30.0 - 60.0 / 14.0];
        put(file, "images", &[1, 2, 2, 3], &[], &[9u8; 12]);
        put::<f64>(file, "labels", &[1, 6], &[], &labels);
    }));
    let data = sandbox.open();
    assert_eq!(
        data.factors().unwrap().sizes(),
        Shapes3d::new().factors().unwrap().sizes()
    );
    assert_eq!(data.factors().unwrap().of(0), [1, 9, 3, 2, 3, 13]);
}

#[test]
fn other_labels_are_ranked_in_either_order() {
    for labels in [
        npy(&[3, 2], &[7.5f32, 1.0, -2.0, 1.0, 7.5, 4.0]),
        npy_in(Order::Fortran, &[3, 2], &[7i32, -2, 7, 1, 1, 4]),
    ] {
        let sandbox = Sandbox::with(&npz(&[
            ("images", noise_npy(&[3, 4, 4])),
            ("labels", labels),
        ]));
        let data = sandbox.open();
        let rows = [0, 1, 2].map(|image| data.factors().unwrap().of(image));
        assert_eq!(rows, [[1, 0], [0, 0], [1, 1]]);
    }
}

#[test]
fn a_refusal_names_the_file_and_the_cause_and_leaves_nothing() {
    let dims = [4, 16, 16];
    let images = || ("images", noise_npy(&dims));
    let cut = |file: Vec<u8>| file[..file.len() - 50].to_vec();
    let mut flipped = npz(&[images()]);
    flipped[300] ^= 1;
    let forged = |dictionary: &str| {
        [
            b"\x93NUMPY\x01\0\x76\0",
            format!("{dictionary:117}\n").as_bytes(),
        ]
        .concat()
    };
    let huge = "{'descr': '|u1', 'fortran_order': False, 'shape': (9223372036854775807, 64, 64), }";
    for (file, cause) in [
        (vec![], "empty"),
        (b"\n<!DOCTYPE html><title>403</title>".into(), "web page"),
        (b"some notes".into(), "not an HDF5, npz"),
        (b"MATLAB 7.3 MAT-file".into(), "v7.3"),
        (b"\x80\x04\x95".into(), "pickle"),
        (forged(&huge.replace("|u1", "|O")), "pickle"),
        (forged(&huge.replace("|u1", "<c8")), "type <c8"),
        (forged(huge), "too large"),
        (npz(&[("images", forged(huge))]), "too large"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".into(), "malformed"),
        (npy(&[1, 2, 2], &[0.5, f32::NAN, 0.0, 0.0]), "NaN"),
        (npy(&[1, 2, 2], &[-1.0f32; 4]), "pixel_range"),
        (npy(&[1, 2, 2], &[1.2f32; 4]), "pixel_range"),
        (noise_npy(&[2, 3, 8, 3]), "ambiguous"),
        (noise_npy(&[8, 8, 20]), "ambiguous"),
        (noise_npy(&[8, 8, 3]), "single image"),
        (noise_npy(&[2, 8, 8, 5]), "1, 3 or 4 channels"),
        (noise_npy(&[2, 64]), "[2, 64]"),
        (noise_npy(&[0, 8, 8]), "empty"),
        (noise_npy(&[1, 5000, 2]), "too large"),
        (
            npz(&[("x_train", noise_npy(&dims)), ("x_test", noise_npy(&dims))]),
            "data_key=x_train",
        ),
        (noise_hdf5("codes", &[4, 16], &[]), "`codes` [4, 16]"),
        (
            npz(&[images(), ("labels", noise_npy(&[3]))]),
            "each of 4 images",
        ),
        (
            npz(&[images(), ("labels", npy(&[4], &[f64::NAN; 4]))]),
            "NaN",
        ),
        (cut(noise_npy(&dims)), "truncated"),
        (cut(npz(&[images()])), "truncated"),
        (cut(noise_hdf5("images", &dims, &[])), "truncated"),
        (cut(noise_hdf5("images", &dims, &[2, 4, 4])), "truncated"),
        (
            [noise_npy(&dims), noise_npy(&dims)].concat(),
            "header promises 1024",
        ),
        (flipped, "damaged"),
    ] {
        let sandbox = Sandbox::with(&file);
        let message = sandbox
            .cache()
            .open(&sandbox.source())
            .err()
            .expect(cause)
            .to_string();
        assert!(
            message.contains("pictures.data") && message.contains(cause),
            "{cause}: {message}"
        );
        assert!(sandbox.cached("images").is_empty() && sandbox.cached("partial").is_empty());
    }
}

#[test]
fn an_unusable_cache_folder_is_named_as_the_cause() {
    let sandbox = Sandbox::with(&noise_npy(&[2, 4, 4]));
    let refusal = Cache::new(sandbox.source().join("cache"))
        .quiet()
        .open(&sandbox.source());
    assert!(refusal.err().unwrap().to_string().contains("LIEVAE_CACHE"));
}

#[test]
fn a_second_open_reads_the_cache() {
    let sandbox = Sandbox::with(&npy(&[1, 2, 2], &[5u8; 4]));
    sandbox.open();
    let mut entry = File::options()
        .write(true)
        .open(&sandbox.cached("images")[0])
        .unwrap();
    entry.write_all(&[6]).unwrap();
    assert_eq!(pixels(&*sandbox.open()), [6, 5, 5, 5]);
}

#[test]
fn a_changed_source_is_noticed_even_at_the_same_size_and_time() {
    let sandbox = Sandbox::with(&npy(&[1, 2, 2], &[5u8; 4]));
    let before = sandbox.open();
    let time = sandbox.source().metadata().unwrap().modified().unwrap();
    let mut source = File::create(sandbox.source()).unwrap();
    source.write_all(&npy(&[1, 2, 2], &[6u8; 4])).unwrap();
    source.set_modified(time).unwrap();
    assert_eq!(
        (pixels(&*sandbox.open()), pixels(&*before)),
        (vec![6; 4], vec![5; 4])
    );
    assert_eq!(sandbox.cached("images").len(), 1);
}

#[test]
fn a_broken_or_outdated_entry_is_rebuilt_and_litter_removed() {
    let sandbox = Sandbox::with(&npy(&[1, 2, 2], &[5u8; 4]));
    sandbox.open();
    let entry = &sandbox.cached("images")[0];
    let whole = fs::read(entry).unwrap();
    let outdated = String::from_utf8_lossy(&whole).replace("\"version\":5", "\"version\":0");
    for broken in [
        &whole[..whole.len() - 1],
        &whole[1..],
        &[],
        outdated.as_bytes(),
    ] {
        fs::write(entry, broken).unwrap();
        fs::write(entry.with_extension("partial"), "from a killed run").unwrap();
        assert_eq!(pixels(&*sandbox.open()), [5; 4]);
        assert!(fs::read(entry).unwrap() == whole && sandbox.cached("partial").is_empty());
    }
}

#[test]
fn runs_that_start_together_all_get_the_images() {
    let dims = [200, 32, 32, 3];
    let sandbox = Sandbox::with(&noise_hdf5("images", &dims, &[64, 4, 4, 1]));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert!(pixels(&*sandbox.open()) == noise(&dims)));
        }
    });
    assert_eq!(
        (
            sandbox.cached("images").len(),
            sandbox.cached("partial").len()
        ),
        (1, 0)
    );
}
