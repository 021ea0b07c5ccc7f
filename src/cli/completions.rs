//! `lievae completions`.

use clap_complete::Shell;
use serde_json::json;

use super::Outcome;

/// Print a script that completes lievae's commands and options in a shell
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> Outcome {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "lievae", &mut script);
        let text = String::from_utf8_lossy(&script).into_owned();
        Outcome {
            json: json!({ "shell": self.shell.to_string(), "script": text }),
            text,
            success: true,
        }
    }
}
