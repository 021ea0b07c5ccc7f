//! The report, through the library.

use std::collections::BTreeSet;
use std::fs;

use lievae::backend::Tensor;
use lievae::model::{CommutatorVae, Model, Objective, Orbit, Posterior, Scope, Weights};
use lievae::reference::Decoder;
use lievae::report::{self, Subject};
use lievae::{Device, Error, Inference, Trained};

use crate::planted::*;

/// A model from outside the crate.
struct Outsider {
    inner: CommutatorVae,
    has_orbit: bool,
    /// How much faster its `decode` moves with t than its orbit says.
    haste: f32,
}

impl Model for Outsider {
    fn encode<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Posterior<'g> {
        self.inner.encode(scope, images)
    }

    fn decode<'g>(&self, scope: &Scope<'g>, t: Tensor<'g>, logits: Tensor<'g>) -> Tensor<'g> {
        self.inner
            .decode(scope, t + (t - t.detach()) * self.haste, logits)
    }

    fn objective<'g>(&self, scope: &Scope<'g>, images: Tensor<'g>) -> Objective<'g> {
        self.inner.objective(scope, images)
    }

    fn orbit<'g>(
        &self,
        scope: &Scope<'g>,
        images: Tensor<'g>,
        logits: Tensor<'g>,
    ) -> Option<Orbit<'g>> {
        self.inner
            .orbit(scope, images, logits)
            .filter(|_| self.has_orbit)
    }

    fn reference_decoder(&self, weights: &Weights) -> Result<Box<dyn Decoder + Sync>, Error> {
        self.inner.reference_decoder(weights)
    }
}

fn outsider(model: &Trained, has_orbit: bool, haste: f32) -> Inference {
    let inner = CommutatorVae::new(&model.settings, IMAGE);
    let outsider = Outsider {
        inner,
        has_orbit,
        haste,
    };
    model
        .as_model(Box::new(outsider), Device::default())
        .unwrap()
}

/// The page of some named models, and its folder.
fn page(models: Vec<(&str, Inference)>) -> (String, tempfile::TempDir) {
    let spots = (0..20 * IMAGE.bytes()).map(|k| if k % 7 == 0 { k as u8 } else { 0 });
    let data = lievae::data::InMemory::new(IMAGE, spots.collect()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let subject = |(name, model): (&str, _)| Subject {
        name: name.into(),
        model,
        curves: Default::default(),
        data: &data,
    };
    let subjects = models.into_iter().map(subject).collect();
    let path = report::write(subjects, folder.path(), &report::Options::default());
    (fs::read_to_string(path.unwrap()).unwrap(), folder)
}

fn figures(page: &str) -> Vec<&str> {
    let starts = page.split("<figure id=\"").skip(1);
    starts.map(|rest| rest.split_once('"').unwrap().0).collect()
}

#[test]
fn an_outside_model_is_diagnosed_and_audited() {
    let (model, data) = (random(3), images(6));
    let found = outsider(&model, true, 0.0)
        .diagnose(&data, &AT_MEAN)
        .unwrap();
    assert_eq!(found, diagnose(&model, &data, &AT_MEAN));
    let error = outsider(&model, true, 0.01).diagnose(&data, &AT_MEAN);
    assert!(
        matches!(error, Err(Error::Drifted { term: "U", .. })),
        "{error:?}"
    );
    let error = outsider(&model, false, 0.0).diagnose(&data, &AT_MEAN);
    assert!(error.unwrap_err().to_string().contains("no generators"));
}

#[test]
fn each_figure_is_a_file_with_its_numbers_and_needs_no_font() {
    let (page, folder) = page(vec![("run", random(3).on(Device::default()).unwrap())]);
    assert_eq!(
        figures(&page).join(" "),
        "pairs screening order overlay uncertainty ranking algebra loop reconstructions traversals prior categories"
    );
    let file = |name: String| fs::read(folder.path().join(report::FIGURES).join(name)).unwrap();
    for name in figures(&page) {
        let svg = String::from_utf8(file(format!("{name}.svg"))).unwrap();
        // Glyph 0 is the box that stands for a letter which the font lacks.
        for banned in ["<text", "font-", "\"#g0\"", "\"NaN", " NaN", "\"inf"] {
            assert!(!svg.contains(banned), "{banned} in {name}");
        }
        for glyph in svg
            .split("href=\"#")
            .skip(1)
            .map(|rest| rest.split_once('"').unwrap().0)
        {
            assert!(
                [&svg, &page]
                    .iter()
                    .all(|text| text.contains(&format!("id=\"{glyph}\"")))
            );
        }
        let csv = file(format!("{name}.csv"));
        let rows: Result<Vec<_>, _> = csv::Reader::from_reader(&csv[..]).records().collect();
        assert!(!rows.unwrap().is_empty(), "{name}");
    }
    let film = file("traversal-2.gif".into());
    assert_eq!(
        gif::Decoder::new(&film[..])
            .unwrap()
            .into_iter()
            .flatten()
            .count(),
        32
    );
}

#[test]
fn a_model_without_generators_loses_only_their_sections() {
    let (page, _) = page(vec![("plain", outsider(&random(3), false, 0.0))]);
    assert_eq!(
        figures(&page).join(" "),
        "reconstructions traversals prior categories"
    );
    assert!(!page.contains("R̄") && !page.contains("cannot"));
}

#[test]
fn a_report_removes_the_figures_of_the_one_before_and_nothing_else() {
    let plain = || outsider(&random(3), false, 0.0);
    let (_, folder) = page(vec![("full", random(4).on(Device::default()).unwrap())]);
    let (_, fresh) = page(vec![("plain", plain())]);
    let [found, expected] = [&folder, &fresh].map(|folder| folder.path().join(report::FIGURES));
    // The second has a name that a report might have written, and this one did not.
    for name in ["mine.svg", "comparison.csv"] {
        fs::write(found.join(name), "").unwrap();
        fs::write(expected.join(name), "").unwrap();
    }
    assert!(found.join("pairs.svg").exists() && found.join("traversal-3.gif").exists());
    let subject = Subject {
        name: "plain".into(),
        model: plain(),
        curves: Default::default(),
        data: &images(20),
    };
    report::write(vec![subject], folder.path(), &report::Options::default()).unwrap();
    let [found, expected] = [found, expected].map(|figures| {
        let entries = fs::read_dir(figures).unwrap();
        BTreeSet::from_iter(entries.map(|entry| entry.unwrap().file_name()))
    });
    assert_eq!(found, expected);
}

#[test]
fn latents_that_cannot_be_decoded_cost_only_their_pictures() {
    let mut model = random(3);
    scale(&mut model, "generators", 1e9);
    let (page, _) = page(vec![("wild", model.on(Device::default()).unwrap())]);
    assert!(page.contains("The pairs cannot be measured") && page.contains("<h2>Settings</h2>"));
    assert_eq!(page.matches("cannot be shown").count(), 4);
}

#[test]
fn runs_are_compared_and_their_names_stay_text() {
    let (page, folder) = page(vec![
        ("<b>\"x\"</b>", random(3).on(Device::default()).unwrap()),
        ("=1+1", random(4).on(Device::default()).unwrap()),
        ("</script>", outsider(&random(3), false, 0.0)),
    ]);
    assert!(page.contains("&lt;b&gt;&quot;x&quot;&lt;/b&gt;") && !page.contains("<b>"));
    assert_eq!(page.matches("</script>").count(), 1);
    assert_eq!(
        figures(&page)[..2],
        ["comparison-pairs", "comparison-reconstructions"]
    );
    let table = fs::read_to_string(folder.path().join("figures/comparison.csv")).unwrap();
    let start = "measure,A,B,C\nrun,\"<b>\"\"x\"\"</b>\",'=1+1,</script>\n";
    assert!(
        table.starts_with(start) && table.ends_with("\nd,3,4,3\n"),
        "{table}"
    );
}
