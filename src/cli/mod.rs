//! Parses a command, runs it through the library, and prints its result.

mod bench;
mod completions;
mod data;
mod device;
mod diagnose;
mod encode;
mod evaluate;
mod help;
mod options;
mod report;
mod selfcheck;
mod sweep;
mod train;

use std::io::{self, Write};
use std::num::NonZero;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use lievae::Error;

/// The heading in `--help` that keeps these options apart from a command's own.
const SHARED: &str = "Options of every command";

/// Train a variational autoencoder on a learned matrix Lie group, and see where order matters.
#[derive(Parser)]
#[command(name = "lievae", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = SHARED)]
    device: device::DeviceOptions,
    /// How many threads to use; it changes no result [default: all cores]
    #[arg(long, global = true, help_heading = SHARED, value_name = "N", value_parser = options::positive::<NonZero<u16>>)]
    threads: Option<NonZero<u16>>,
    /// Print the result as one JSON object
    #[arg(long, global = true, help_heading = SHARED)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Train(train::Train),
    Encode(encode::Encode),
    Evaluate(evaluate::Evaluate),
    Diagnose(diagnose::Diagnose),
    Report(report::Report),
    Sweep(sweep::Sweep),
    Data(data::Data),
    Bench(bench::Bench),
    Selfcheck(selfcheck::Selfcheck),
    Completions(completions::Completions),
}

/// A command's result, in both of its forms.
struct Outcome {
    text: String,
    json: serde_json::Value,
    success: bool,
}

pub fn main() -> ExitCode {
    let matches = help::with_examples(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let threads = cli.threads.map_or(0, |threads| threads.get().into());
    if let Err(error) = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build_global()
    {
        return fail(&error, 1);
    }
    let options = &cli.device;
    let outcome = match cli.command {
        Command::Train(command) => command.run(options),
        Command::Sweep(command) => command.run(options, cli.threads),
        Command::Completions(command) => Ok(command.run(Cli::command())),
        Command::Data(command) => command.run(),
        Command::Bench(command) => command.run(options),
        Command::Evaluate(command) => command.run(options),
        Command::Encode(command) => options.device().and_then(|device| command.run(device)),
        Command::Diagnose(command) => options.device().and_then(|device| command.run(device)),
        Command::Report(command) => options.device().and_then(|device| command.run(device)),
        Command::Selfcheck(command) => options.device().and_then(|device| command.run(device)),
    };
    match outcome {
        Ok(Outcome {
            text,
            json,
            success,
        }) => match writeln!(
            io::stdout(),
            "{}",
            if cli.json { json.to_string() } else { text }
        ) {
            Ok(()) => ExitCode::from(u8::from(!success)),
            Err(error) => fail(
                &Error::Input(format!(
                    "the work is done, but its result cannot be printed: {error}"
                )),
                1,
            ),
        },
        Err(error @ Error::Settings(_)) => fail(&error, 2),
        Err(error) => fail(&error, 1),
    }
}

fn fail(error: &dyn std::error::Error, status: u8) -> ExitCode {
    note(&format!("error: {error}"));
    ExitCode::from(status)
}

/// A message for the user. If standard error is closed, there is nobody to tell.
fn note(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}
