//! Adds a loss term to CLG-VAE from outside the crate, trains it on look-alikes of dSprites for
//! some seconds, and writes its report. The term asks the group to consist of rotations.

use lievae::data::{DSprites, ImageShape};
use lievae::model::{self, Model, Term};
use lievae::settings::ModelKind;
use lievae::{Device, Run, Settings};

/// exp(A) is a rotation if A + Aᵀ = 0. The term needs no gradient, kernel or logging of its own.
fn rotating(settings: &Settings, image: ImageShape) -> Box<dyn Model> {
    model::extended(model::named(settings, image), "rotating", |_, _, base| {
        let a = base
            .action
            .as_ref()
            .expect("CLG-VAE has generators")
            .generators;
        let stretch = (a + a.transpose()).square().sum_all();
        vec![Term::new("stretch", 10.0, stretch)]
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut settings = Settings::preset("dsprites")?.with_model(ModelKind::ClgVae)?;
    (settings.steps, settings.batch, settings.learning_rate) = (Some(600), 32, 1e-3);

    let folder = std::env::args().nth(1).unwrap_or("runs/rotating".into());
    let (data, device) = (DSprites::new(), Device::auto().unwrap_or_default());
    let run = Run::create_as(folder, &settings, &data, rotating)?;
    run.train_as(&data, device.fastest(), rotating)?;

    if let Some(last) = run.records()?.last() {
        println!("stretch: {:.2e}", last.terms["stretch"]);
    }
    // The networks are CLG-VAE's, so the report and every command but `train` read the run as one.
    let report = run.write_report(&data, device)?;
    println!("{}\nOpen {}", run.summary()?, report.display());
    Ok(())
}
