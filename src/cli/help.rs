//! The examples at the end of each `--help`.

use clap::Command;

/// What each does, and its arguments. A command shows those that begin with its name.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "Try both phases on the built-in 3DShapes",
        "train --preset 3dshapes-quick --steps 7000 --out runs/first",
    ),
    (
        "Train on a folder of your own",
        "train --data photos --out runs/photos",
    ),
    (
        "Train CLG-VAE on it, to compare",
        "train --data photos --model clg-vae --out runs/clg",
    ),
    (
        "Repeat a run with another seed and batch",
        "train --config runs/first/config.toml --seed 1 --set batch=128 --out runs/second",
    ),
    ("Go on after a stop or a kill", "train --resume runs/first"),
    (
        "Write the codes and reconstructions of new images",
        "encode runs/photos --data more-photos --out codes.npz --reconstruct",
    ),
    ("Score a run", "evaluate runs/first --metrics recon,fvm,mig"),
    (
        "Score another model's codes",
        "evaluate --codes codes.npy --factors factors.npy",
    ),
    (
        "See which pairs of latents fail to commute",
        "diagnose runs/first",
    ),
    (
        "Write each image's uncertainty",
        "diagnose runs/photos --data more-photos --out uncertainty",
    ),
    (
        "Compare two runs on one page",
        "report runs/photos runs/clg --out runs/both",
    ),
    (
        "Run a sweep here, or what is missing from it",
        "sweep sweep.toml",
    ),
    (
        "Try every run of it briefly",
        "sweep sweep.toml --set steps=100 --out runs/trial",
    ),
    (
        "Submit it to Slurm, eight runs at a time",
        "sweep sweep.toml --slurm --jobs 8",
    ),
    ("Print its table so far", "sweep sweep.toml --table"),
    (
        "See a folder as a model would",
        "data inspect photos --sheet sheet.png",
    ),
    (
        "Download and verify dSprites",
        "data fetch dsprites --out data",
    ),
    (
        "Write built-in images to a file",
        "data render 3dshapes --count 1000 --out shapes.h5",
    ),
    (
        "Time a step of Phase 2",
        "bench --preset 3dshapes --phase 2",
    ),
    ("Check the GPU before a long job", "selfcheck --device cuda"),
    (
        "Complete in this bash",
        "completions bash > lievae.bash && source lievae.bash",
    ),
    (
        "Complete in every fish",
        "completions fish > ~/.config/fish/completions/lievae.fish",
    ),
];

/// The commands whose first examples make the tour in `lievae --help`.
const TOUR: [&str; 4] = ["train", "evaluate", "diagnose", "sweep"];

pub fn with_examples(command: Command) -> Command {
    let tour = TOUR.iter().filter_map(|name| examples(name).next());
    let command = command.mut_subcommands(|command| attach(command, ""));
    command.after_help(text(tour))
}

fn attach(command: Command, parents: &str) -> Command {
    let path = format!("{parents}{}", command.get_name());
    let command = command.mut_subcommands(|command| attach(command, &format!("{path} ")));
    command.after_help(text(examples(&path)))
}

fn examples(path: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let start = format!("{path} ");
    (EXAMPLES.iter().copied()).filter(move |(_, call)| call.starts_with(&start))
}

fn text(examples: impl Iterator<Item = (&'static str, &'static str)>) -> String {
    let lines = examples.map(|(purpose, call)| format!("\n  # {purpose}\n  lievae {call}"));
    format!("Examples:{}", lines.collect::<Vec<_>>().join("\n"))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_example_parses() {
        for (_, call) in EXAMPLES {
            let words = call.split(' ').take_while(|&word| word != ">");
            if let Err(error) = Cli::try_parse_from(["lievae"].into_iter().chain(words)) {
                panic!("{call}: {error}");
            }
        }
    }

    #[test]
    fn every_command_has_an_example() {
        let mut commands = vec![with_examples(Cli::command())];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("lievae "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
