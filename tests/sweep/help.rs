//! The completions. The examples' own test is beside them, in `src/cli/help.rs`.

use crate::{Sandbox, assert_has};

#[test]
fn help_ends_with_examples() {
    let sandbox = Sandbox::new("");
    assert_has(&sandbox.call("--help", 0)[0], "\n  lievae train --preset");
    let [help, _] = sandbox.call("data fetch -h", 0);
    assert_has(&help, "Examples:\n");
    assert_has(&help, "\n  lievae data fetch dsprites");
    assert!(!help.contains("lievae data render"));
}

#[test]
fn completions_know_the_options_and_their_values() {
    let sandbox = Sandbox::new("");
    for shell in ["bash", "zsh", "fish"] {
        let [script, _] = sandbox.call(&format!("completions {shell}"), 0);
        for word in ["sweep", "slurm", "dsprites", "luminal-cuda"] {
            assert_has(&script, word);
        }
    }
    sandbox.call("completions cmd", 2);
}
