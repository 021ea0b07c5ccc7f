//! Turns Ctrl-C, and a scheduler's signals, into a request to save and stop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use lievae::Error;

static STOP: AtomicBool = AtomicBool::new(false);
/// While this is set, a signal waits for training to save. Otherwise it ends the process at once.
static TRAINING: AtomicBool = AtomicBool::new(false);
/// How to go on after a stop.
static ADVICE: Mutex<String> = Mutex::new(String::new());

/// Starts to listen. SIGHUP is left alone, since a handler would undo `nohup`.
#[cfg(unix)]
pub fn listen() -> Result<(), Error> {
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1, SIGXCPU, SIGXFSZ};

    /// One Ctrl-C may arrive twice, from the terminal and from a parent that passes it on.
    const ECHO: Duration = Duration::from_secs(2);

    advise("run the same command again".into());
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGXCPU, SIGXFSZ])
            .map_err(|cause| Error::Input(format!("cannot listen for signals: {cause}")))?;
    std::thread::spawn(move || {
        let mut first = None;
        // Once it is caught, SIGXFSZ leaves the write that passed the limit to fail with its cause.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            STOP.store(true, SeqCst);
            let insists = first.get_or_insert_with(Instant::now).elapsed() > ECHO;
            if !TRAINING.load(SeqCst) || signal == SIGINT && insists {
                crate::cli::note(&format!("error: stopped by a signal; {}", advice()));
                std::process::exit(1);
            }
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub fn listen() -> Result<(), Error> {
    Ok(())
}

/// Sets what a stop tells the user to do.
pub fn advise(advice: String) {
    *ADVICE.lock().unwrap_or_else(PoisonError::into_inner) = advice;
}

fn advice() -> String {
    let advice = ADVICE.lock().unwrap_or_else(PoisonError::into_inner);
    advice.clone()
}

/// Runs `train`, which must save and return its step soon after its flag is set. That is an error.
pub fn deferred(train: impl FnOnce(&AtomicBool) -> Result<u64, Error>) -> Result<(), Error> {
    TRAINING.store(true, SeqCst);
    let step = train(&STOP);
    TRAINING.store(false, SeqCst);
    let step = step?;
    if STOP.load(SeqCst) {
        return Err(Error::Input(format!(
            "stopped by a signal, and saved at step {step}; {}",
            advice()
        )));
    }
    Ok(())
}
