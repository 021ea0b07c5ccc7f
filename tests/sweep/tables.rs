//! Tables of planted scores.

use lievae::metrics::Options;
use serde_json::{Value, json};

use crate::{Sandbox, assert_has};

/// A sweep whose first runs ended so: text is a failure, and an object is scores.
fn planted(sweep: &str, outcomes: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new(sweep);
    for (job, outcome) in sandbox.sweep().unwrap().jobs().iter().zip(outcomes) {
        let file = |name| format!("out/{}/{name}", job.folder);
        sandbox.write(
            &file("asked.toml"),
            job.settings().unwrap().to_toml().unwrap(),
        );
        let scores = json!({
            "format": 1, "values": outcome, "images": "look-alikes", "steps": 9, "precision": "f32",
            "notes": [], "options": Options::default(),
        });
        match outcome.as_str() {
            Some(reason) => sandbox.write(&file("failure.txt"), reason),
            None => sandbox.write(&file("scores.json"), scores.to_string()),
        }
    }
    sandbox.call("sweep sweep.toml --out out --table", 0);
    sandbox
}

#[test]
fn every_run_is_accounted_for_in_every_format() {
    let sandbox = planted(
        "data = ['dsprites', '3dshapes']\nseeds = [0, 1, 2, 3]",
        &[
            json!({ "recon": 10, "fvm": 0.5, "c_calibrated": 1e-4 }),
            json!({ "recon": 12, "c_calibrated": 1e-4 }),
            json!("out of memory"),
            json!({ "recon": 14, "c_calibrated": 1e-4 }),
        ],
    );
    assert_eq!(
        sandbox.read("out/table.md"),
        "\
| data     | model      |        recon |           fvm | c_calibrated | finished | failed | unfinished |
| -------- | ---------- | -----------: | ------------: | -----------: | -------: | -----: | ---------: |
| dsprites | commutator | 12.00 ± 2.00 | 0.500 (n = 1) |  1.00e-4 ± 0 |        3 |      1 |          0 |
| 3dshapes | commutator |            – |             – |            – |        0 |      0 |          4 |

Mean ± sample standard deviation over the finished runs.

- dsprites: look-alikes.
- FVM's protocol: disentanglement_lib.
- Trained in f32.
- dsprites_commutator_seed2 failed: out of memory
"
    );
    let csv = sandbox.read("out/table.csv");
    assert_has(
        &csv,
        "finished,failed,unfinished,recon_mean,recon_std,recon_n,fvm_mean",
    );
    assert_has(&csv, "\ndsprites,commutator,,3,1,0,12.0,2.0,3,0.5,,1,");
    assert_has(&csv, "\n3dshapes,commutator,,0,0,4,,");
    let runs = sandbox.read("out/runs.csv");
    assert_eq!(runs.lines().count(), 1 + 8);
    assert_has(
        &runs,
        ",2,failed,,,,,,,dsprites_commutator_seed2,out of memory\n",
    );
    let latex = sandbox.read("out/table.tex");
    assert_has(
        &latex,
        r"dsprites & commutator & 12.00 $\pm$ 2.00 & 0.500 (n = 1) & ",
    );
    assert_has(&latex, "& 3 & 1 & 0 \\\\\n\\midrule\n3dshapes");
}

#[test]
fn columns_are_chosen_by_score_or_by_metric() {
    let scores = json!({ "recon": 1, "recon_sampled": 2, "dci_completeness": 3, "dci_informativeness": 4, "c": 5 });
    let sandbox = planted(
        "data = ['dsprites']\ncolumns = ['c', 'dci', 'recon', 'mig']",
        &[scores],
    );
    let table = sandbox.sweep().unwrap().table().unwrap();
    assert_eq!(
        table.columns,
        [
            "c",
            "dci_completeness",
            "dci_informativeness",
            "recon",
            "mig"
        ]
    );
    assert_has(&sandbox.read("out/table.csv"), "recon_sampled_mean");
}

#[test]
fn names_stay_text() {
    let sandbox = planted(
        r#"
        data = [{ preset = "dsprites", name = '# [1] _a_ *b*' }]
        models = [{ name = '=SUM(A1,"x")' }]
        variants = [{ name = '<b>β|$5 & 10% \input{x}--~^`' }]
        seeds = [0, 1]
        "#,
        &[json!({ "recon": 1 }), json!("a\n\\end{document} <img>")],
    );
    let markdown = sandbox.read("out/table.md");
    assert_has(&markdown, r"| # \[1\] \_a\_ \*b\* | ");
    assert_has(&markdown, r"| \<b\>β\|\$5 \& 10% \\input{x}--\~^\` |");
    assert_has(&markdown, r"- \# \[1\]");
    assert_has(&markdown, r"failed: a \\end{document} \<img\>");
    let latex = sandbox.read("out/table.tex");
    assert_has(&latex, r"\# {[}1] \_a\_ {*}b{*} & ");
    assert_has(
        &latex,
        r"\textless{}b\textgreater{}$\beta$\textbar{}\$5 \& 10\% \textbackslash{}input\{x\}-{}-\textasciitilde{}",
    );
    assert!(
        latex
            .lines()
            .all(|line| line.starts_with('%') || !line.contains("{document}"))
    );
    for file in ["out/table.csv", "out/runs.csv"] {
        assert_has(&sandbox.read(file), r#","'=SUM(A1,""x"")","#);
    }
}
