//! `lievae data`, and training on folders, as a script would call them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::thread::{self, JoinHandle};

use lievae::data::{Checksum, DSprites, Dataset, Download, FactorSource, Options, split};
use lievae::{Run, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;

const TINY: &str = "--set hidden=8 --set n=3 --set d=3 --set batch=4 --steps 4";

struct Sandbox(TempDir);

impl Sandbox {
    /// It starts with `own`, a folder of four grey pictures, each of one brightness.
    fn new(side: u32) -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        for (name, grey) in [
            ("a/1.png", 50),
            ("a/2.PNG", 100),
            ("b/3.png", 150),
            ("b/4.png", 200),
        ] {
            sandbox.picture(&format!("own/{name}"), side, [grey; 3]);
        }
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn picture(&self, name: &str, side: u32, colour: [u8; 3]) {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, side, side);
        encoder.set_color(png::ColorType::Rgb);
        let pixels = colour.repeat((side * side) as usize);
        encoder
            .write_header()
            .unwrap()
            .write_image_data(&pixels)
            .unwrap();
        self.write(name, bytes);
    }

    /// The result and standard error of a call that must end with `status`.
    #[track_caller]
    fn call(&self, arguments: &str, status: i32) -> (Value, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lievae"));
        command.args(arguments.split_whitespace()).arg("--json");
        command
            .current_dir(&self.0)
            .env("LIEVAE_CACHE", self.path("cache"));
        let output = command.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}: {stderr}");
        (
            serde_json::from_slice(&output.stdout).unwrap_or_default(),
            stderr,
        )
    }

    #[track_caller]
    fn inspect(&self, arguments: &str) -> Value {
        self.call(&format!("data inspect {arguments}"), 0).0
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, message: &str) {
        let stderr = self.call(&format!("data inspect {arguments}"), 1).1;
        assert!(stderr.contains(message), "{stderr}");
    }
}

#[test]
fn a_folder_is_read_past_its_litter_and_again_when_it_changes() {
    let sandbox = Sandbox::new(32);
    for litter in ["a/._1.png", "__MACOSX/5.png", "Thumbs.db", "notes.txt"] {
        sandbox.write(&format!("own/{litter}"), "no picture");
    }
    let found = sandbox.inspect("own --sheet sheet.png");
    let shape = |found: &Value| json!([found["count"], found["height"], found["channels"]]);
    assert_eq!(shape(&found), json!([4, 32, 1]));
    assert_eq!(found["mean"], 125.0 / 255.0);
    assert_eq!(found["factors"], json!([{ "name": "folder", "size": 2 }]));
    assert!(found["notes"].to_string().contains("1 .txt, 3 hidden"));
    assert_eq!(sandbox.inspect("sheet.png")["width"], 4 * 34 + 2);

    sandbox.picture("own/z.png", 50, [255, 0, 0]);
    let found = sandbox.inspect("own");
    assert_eq!(shape(&found), json!([5, 64, 3]));
    assert_eq!(found["mean"], (500.0 + 85.0) / (5.0 * 255.0));
    assert!(found["data"].to_string().contains("resized"));
}

#[test]
fn a_damaged_picture_is_named_and_left_out_only_by_the_images_preset() {
    let sandbox = Sandbox::new(32);
    sandbox.write(
        "own/a/10.png",
        &fs::read(sandbox.path("own/a/1.png")).unwrap()[..70],
    );
    let cause = "a/10.png: it is truncated or damaged";
    sandbox.refuses("own --set skip_damaged=false", cause);
    sandbox.refuses("own --preset celeba", cause);
    sandbox.refuses("own/a/10.png", "10.png: it is truncated or damaged");
    let found = sandbox.inspect("own --list");
    assert_eq!(
        found["images"][1],
        json!({ "file": "a/2.PNG", "factors": [0] })
    );
    assert_eq!(found["mean"], 125.0 / 255.0);
    assert!(found["notes"].to_string().contains(cause));
    fs::create_dir(sandbox.path("none")).unwrap();
    sandbox.refuses("none", "none: it is empty");
}

#[test]
fn codes_and_the_report_name_the_pictures() {
    let sandbox = Sandbox::new(8);
    sandbox.write("own/a/0.png", "");
    sandbox.write("own/phone.HEIC", "");
    sandbox.picture("own/<b>\u{e9}.png", 8, [9; 3]);
    let stderr = sandbox
        .call(&format!("train --data own --out run {TINY}"), 0)
        .1;
    for told in [
        "a/0.png: it is",
        "to use the .heic files, save them as JPEG",
    ] {
        assert!(stderr.contains(told), "{stderr}");
    }
    assert_eq!(sandbox.call("report run", 0).1, "");
    let page = fs::read_to_string(sandbox.path("run/report.html")).unwrap();
    assert!(page.contains("&lt;b&gt;\u{e9}.png") && !page.contains("<b>"));

    sandbox.call("encode run --out codes.npz", 0);
    let mut zip = zip::ZipArchive::new(fs::File::open(sandbox.path("codes.npz")).unwrap()).unwrap();
    let files = npyz::NpyFile::new(zip.by_name("files.npy").unwrap()).unwrap();
    assert_eq!(
        files.into_vec::<String>().unwrap(),
        ["<b>\u{e9}.png", "a/1.png", "a/2.PNG", "b/3.png", "b/4.png"]
    );
}

#[test]
fn a_quick_preset_keeps_its_curriculum_for_its_own_images_alone() {
    let sandbox = Sandbox::new(64);
    sandbox.call("data render dsprites --count 8 --out sprites.npz", 0);
    let [quick, general] = ["dsprites-quick", "images"].map(|name| Settings::preset(name).unwrap());
    let tuned = |s: &Settings| (s.alpha, s.beta_schedule.clone(), s.cluster_window);
    let started = |arguments: &str| {
        let _ = fs::remove_dir_all(sandbox.path("run"));
        sandbox.call(&format!("train {arguments} --out run {TINY}"), 0);
        tuned(&Settings::read(&sandbox.path("run/config.toml"), None).unwrap())
    };
    assert_eq!(
        started("--preset dsprites-quick --data sprites.npz"),
        tuned(&quick)
    );
    // A run's file states every setting, so a stored run repeats as it was.
    fs::copy(sandbox.path("run/config.toml"), sandbox.path("stored.toml")).unwrap();
    assert_eq!(started("--config stored.toml --data own"), tuned(&quick));
    assert_eq!(
        started("--preset dsprites-quick --data own --set alpha=1"),
        (1.0, Vec::new(), None)
    );
    // A sweep passes its settings on as text, before it has seen the images.
    let mut asked = quick.clone();
    asked.data = Some("own".into());
    sandbox.write("asked.toml", asked.to_toml().unwrap());
    assert_eq!(started("--config asked.toml"), tuned(&general));
}

#[test]
fn a_table_gives_the_same_factors_however_it_was_saved() {
    let sandbox = Sandbox::new(8);
    let clean = "file,size,kind\na/1.png,10,x\na/2.PNG,9.5,y\nb/3.png,0.25,x\nb/4.png,10,x\n";
    let wide = "\u{feff}".encode_utf16().chain(clean.encode_utf16());
    for table in [
        clean.as_bytes().to_vec(),
        wide.flat_map(u16::to_le_bytes).collect(),
        "\u{feff}sep=;\r\nMine;;\r\n\r\nfile;size;kind;\r\nC:\\own\\b\\4.png;10,0;X\r\n1.png; 10;x\r\n;;\r\n3.png;0,25;x\r\n2.png;9,5;y".into(),
        ",name,size,kind\n0,1,10,x\n1,2,9.5,y\n2,3,.25,x\n3,4,1e1,\"x\"\n".into(),
    ] {
        sandbox.write("own/factors.csv", table);
        let found = sandbox.inspect("own --list");
        let rows = found["images"].as_array().unwrap().iter();
        assert_eq!(Value::from_iter(rows.map(|row| row["factors"].clone())), json!([[2, 0], [1, 1], [0, 0], [2, 0]]));
        assert_eq!(found["factors"][0]["name"], "size");
    }
    for (from, to, message) in [
        ("9.5", "", "in line 3, `size` has no value"),
        ("9.5", "big", "\"big\", which is not a number"),
        ("b/3.png", "b/5.png", "such as b/3.png"),
        ("y\n", "y\n2.png,1,x\n", "lines 3 and 4 both name a/2.PNG"),
    ] {
        sandbox.write("own/factors.csv", clean.replace(from, to));
        sandbox.refuses("own", message);
    }
    assert_eq!(
        sandbox.inspect("own --set factors=none")["factors"],
        json!([])
    );
}

#[test]
fn an_accent_is_the_same_in_either_of_its_spellings() {
    let sandbox = Sandbox::new(8);
    sandbox.picture("own/b/e\u{301}.png", 8, [9; 3]);
    let table = "file,kind\n1.png,caf\u{e9}\n2.png,cafe\u{301}\n3.png,tea\n4.png,CAF\u{c9}\n\u{e9}.png,tea\n";
    sandbox.write("own/factors.csv", table);
    assert_eq!(
        sandbox.inspect("own")["factors"],
        json!([{ "name": "kind", "size": 2 }])
    );
}

#[test]
fn the_images_preset_says_and_records_what_it_picked() {
    for side in [32, 64, 128] {
        let sandbox = Sandbox::new(side);
        let stderr = sandbox
            .call(
                &format!("train --preset images --data own --set held_out=0.25 --out run {TINY}"),
                0,
            )
            .1;
        assert!(
            stderr.contains("1 channel (grey) and the loss squared-error"),
            "{stderr}"
        );
        let config = fs::read_to_string(sandbox.path("run/config.toml")).unwrap();
        for line in [
            &format!("image_size = [{side}, {side}]"),
            "channels = 1",
            "\"squared-error\"",
        ] {
            assert!(config.contains(line), "{config}");
        }
        assert_eq!(
            Run::open(sandbox.path("run"))
                .unwrap()
                .model()
                .unwrap()
                .images,
            3
        );
        assert_eq!(sandbox.call("encode run --out own.npz", 0).0["count"], 4);
        let cached = fs::read_dir(sandbox.path("cache")).unwrap().flatten();
        assert_eq!(
            cached
                .filter(|file| file.path().extension().unwrap() == "images")
                .count(),
            1
        );

        sandbox.picture("other.png", 200, [1, 2, 3]);
        let encoded = sandbox
            .call("encode run --data other.png --out other.npz", 0)
            .0;
        assert_eq!(
            encoded["data"],
            format!("other.png, resized from 200×200 to {side}×{side}, made grey")
        );
    }
}

#[test]
fn rendered_files_hold_the_built_in_images_and_replace_nothing() {
    let sandbox = Sandbox::new(8);
    let (sprites, mut pixels, mut drawn) = (DSprites::new(), [0; 4096], [0; 4096]);
    for name in ["set.h5", "set.npz"] {
        let render = format!("data render dsprites --count 20 --out {name}");
        sandbox.call(&render, 0);
        assert!(sandbox.call(&render, 1).1.contains("exists"));
        assert_eq!(sandbox.inspect(name)["likelihood"], "cross-entropy");
        let data = lievae::data::Cache::new(sandbox.path("cache"))
            .open(&sandbox.path(name))
            .unwrap();
        for index in 0..20 {
            let image = sprites
                .factors()
                .unwrap()
                .image_at(&data.factors().unwrap().of(index));
            data.read(index, &mut pixels);
            sprites.read(image.unwrap(), &mut drawn);
            assert_eq!(pixels, drawn);
        }
    }
}

#[test]
fn a_split_puts_each_image_on_one_side() {
    let grid = DSprites::new().factors().unwrap().clone();
    let parts = split(Box::new(DSprites::new()), 0.1).unwrap();
    assert_eq!(parts[1].len(), 73_728);
    let mut images = Vec::new();
    for part in &parts {
        images.extend(
            (0..part.len()).flat_map(|index| grid.image_at(&part.factors().unwrap().of(index))),
        );
    }
    images.sort_unstable();
    assert!(images.into_iter().eq(0..grid.images()));
}

#[test]
fn settings_of_the_first_format_resize_nothing_and_all_read_back() {
    let stored =
        Settings::from_toml("format = 1\npreset = 'celeba'\ndata = 'x.npy'", None).unwrap();
    let mut plain = Options::default();
    (plain.data_layout, plain.factors) = (Some("nhwc".into()), FactorSource::Own);
    assert_eq!(stored.images, plain);
    let presets = lievae::settings::PRESETS.map(|name| Settings::preset(name).unwrap());
    for settings in presets.into_iter().chain([stored]) {
        assert_eq!(
            Settings::from_toml(&settings.to_toml().unwrap(), None).unwrap(),
            settings
        );
    }
}

/// A server on the loopback interface that gives these answers in turn, and returns the requests.
fn serve(answers: &[&'static str]) -> (Download, JoinHandle<Vec<String>>) {
    let (listener, answers) = (TcpListener::bind("127.0.0.1:0").unwrap(), answers.to_vec());
    let download = Download {
        url: format!("http://{}/file", listener.local_addr().unwrap()),
        // Of "abc", from RFC 1321.
        checksum: Some(Checksum::Md5("900150983cd24fb0d6963f7d28e17f72".into())),
    };
    let answer = move |answer: &str| {
        let mut stream = listener.accept().unwrap().0;
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request: String = lines.take_while(|line| !line.is_empty()).collect();
        let answer = answer.replacen("\r\n", "\r\nConnection: close\r\n", 1);
        stream
            .write_all(format!("HTTP/1.1 {answer}").as_bytes())
            .unwrap();
        request.to_lowercase()
    };
    (
        download,
        thread::spawn(|| answers.into_iter().map(answer).collect()),
    )
}

const WHOLE: &str = "200 OK\r\nContent-Length: 3\r\n\r\nabc";
const REST: &str = "206 Partial\r\nContent-Range: bytes 1-2/3\r\nContent-Length: 2\r\n\r\nbc";

#[test]
fn a_download_goes_on_where_it_stopped() {
    for (left, answers) in [
        ("", &["200 OK\r\nContent-Length: 3\r\n\r\na", REST][..]),
        ("a", &[REST]),
        ("a", &[WHOLE]),
        ("x", &[REST, WHOLE]),
    ] {
        let (sandbox, (download, server)) = (Sandbox::new(8), serve(answers));
        sandbox.write("file.partial", left);
        let path = download.fetch(sandbox.0.path()).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"abc");
        assert!(server.join().unwrap().concat().contains("range: bytes=1-"));
        // The server has gone, so these are answered from the disk.
        for checksum in [
            Checksum::GitBlob("f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f".into()),
            Checksum::Sha256(
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad".into(),
            ),
        ] {
            let again = Download {
                checksum: Some(checksum),
                ..download.clone()
            };
            assert_eq!(again.fetch(sandbox.0.path()).unwrap(), path);
        }
    }
}

#[test]
fn a_bad_download_is_explained_and_leaves_nothing() {
    for (answers, message) in [
        (
            &["200 OK\r\nContent-Length: 3\r\n\r\nabd"][..],
            "not the published",
        ),
        (&["200 OK\r\nContent-Length: 6\r\n\r\n<html>"], "web page"),
        (&["404 Not Found\r\nContent-Length: 0\r\n\r\n"; 3], "404"),
    ] {
        let (sandbox, (download, _server)) = (Sandbox::new(8), serve(answers));
        let mirror = download.url.trim_end_matches("file");
        let stderr = sandbox
            .call(
                &format!("data fetch 3dshapes --mirror {mirror} --out got"),
                1,
            )
            .1;
        assert!(
            stderr.contains(message) && stderr.contains("3dshapes.h5"),
            "{stderr}"
        );
        assert_eq!(fs::read_dir(sandbox.path("got")).unwrap().count(), 0);
    }
}
