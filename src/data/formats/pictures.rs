//! Collections of picture files, such as CelebA, 3DChairs and the user's own.

use std::collections::BTreeMap;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::ops::Range;
use std::sync::Mutex;

use super::array::first_failure;
use super::collection::{Collection, file_name};
use super::{Found, guarded, picture, steps};
use crate::data::convert::{Sink, Stop};
use crate::data::{Cause, labels};

const EXTENSIONS: [&str; 9] = [
    "png", "jpg", "jpeg", "jpe", "jfif", "webp", "bmp", "tif", "tiff",
];

/// Pictures that cameras and phones save, and that are not decoded here.
const UNDECODED: [&str; 12] = [
    "heic", "heif", "avif", "jxl", "gif", "dng", "cr2", "cr3", "nef", "arw", "orf", "raf",
];

/// The most damaged pictures that a note names.
const NAMED: usize = 10;

/// The most pictures that one task writes at once. Small writes cost the kernel far more a byte.
const RUN: usize = 64;

fn extension(name: &str) -> &str {
    file_name(name).rsplit_once('.').map_or("", |(_, end)| end)
}

/// Whether a file of this name is taken for a picture. Its bytes then decide of which kind.
pub fn is_picture(name: &str) -> bool {
    let end = extension(name);
    EXTENSIONS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(end))
}

pub fn read_all(collection: &Collection, sink: &Sink) -> Result<Found, Stop> {
    let (members, note) = among(collection)?;
    let mut found = read(collection, &members, sink)?;
    found.notes.extend(note);
    Ok(found)
}

/// The members that are pictures, of which there must be some, and a note on the others.
pub fn among(collection: &Collection) -> Result<(Vec<usize>, Option<String>), Cause> {
    let (mut members, mut others) = (Vec::new(), BTreeMap::<_, usize>::new());
    for (member, name) in collection.names.iter().enumerate() {
        match is_picture(name) {
            true => members.push(member),
            false => *others.entry(extension(name).to_lowercase()).or_default() += 1,
        }
    }
    let mut others = Vec::from_iter(others);
    others.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut kinds = Vec::from_iter(others.iter().take(8).map(|(end, count)| match &**end {
        "" => format!("{count} without an extension"),
        _ => format!("{count} .{end}"),
    }));
    kinds.extend((others.len() > 8).then(|| "other kinds".into()));
    kinds.extend(
        (collection.litter > 0).then(|| format!("{} hidden or the system's", collection.litter)),
    );
    let mut kinds = kinds.join(", ");
    let ends = others.iter().map(|(end, _)| end.as_str());
    let undecoded = Vec::from_iter(ends.filter(|end| UNDECODED.contains(end))).join(", .");
    if !undecoded.is_empty() {
        kinds += &format!("; to use the .{undecoded} files, save them as JPEG or PNG");
    }
    if members.is_empty() {
        return Err(Cause::NoPictures(match kinds.is_empty() {
            true => "it is empty, with no pictures".into(),
            false => format!(
                "it has no pictures in PNG, JPEG, WebP, BMP or TIFF, only other files: {kinds}"
            ),
        }));
    }
    let note = (!kinds.is_empty()).then(|| format!("Files not read as pictures: {kinds}"));
    Ok((members, note))
}

pub fn read(collection: &Collection, members: &[usize], sink: &Sink) -> Result<Found, Stop> {
    sink.expect(members.len(), true);
    let skipped = Mutex::new(BTreeMap::new());
    let convert = |mut slots: Range<usize>| {
        while !slots.is_empty() {
            let (first, mut damage) = (slots.start, None);
            let images = slots.by_ref().map_while(|slot| {
                let decoded = guarded(|| picture::decode(&collection.read(members[slot])?));
                decoded.map_err(|cause| damage = Some(cause)).ok()
            });
            let outcome = sink.put(first, images);
            let slot = slots.start - 1;
            let blame = |cause| collection.blame(members[slot], cause);
            match (outcome, damage) {
                (Err(Stop::Failed(cause @ Cause::Pixels(_))), _) => return Err(blame(cause).into()),
                (Err(stop), _) => return Err(stop),
                (Ok(()), None) => {}
                // A fault of the disk or the network may pass, and the cache would outlast it.
                (Ok(()), Some(Cause::Io(error)))
                    if ![NotFound, PermissionDenied].contains(&error.kind()) =>
                {
                    return Err(blame(Cause::Io(error)).into());
                }
                (Ok(()), Some(cause)) if sink.options.skip_damaged => {
                    let mut skipped = skipped.lock().expect("no holder panics");
                    skipped.insert(slot, blame(cause));
                }
                (Ok(()), Some(cause)) => return Err(Cause::Picture(blame(cause).into()).into()),
            }
        }
        Ok(())
    };
    let run = (members.len() / (8 * rayon::current_num_threads())).clamp(1, RUN);
    first_failure(steps(members.len(), run), convert)?;

    let names = Vec::from_iter(
        members
            .iter()
            .map(|&member| collection.names[member].clone()),
    );
    let mut skipped = skipped.into_inner().expect("no holder panics");
    if skipped.len() == members.len()
        && let Some((_, cause)) = skipped.pop_first()
    {
        return Err(cause.into());
    }
    let mut note = format!(
        "Left out {} of the {} pictures:",
        skipped.len(),
        names.len()
    );
    note.extend(skipped.values().take(NAMED).map(|why| format!("\n  {why}")));
    if skipped.len() > NAMED {
        note += &format!("\n  and {} more", skipped.len() - NAMED);
    }
    Ok(Found {
        factors: labels::in_names(&names),
        notes: Vec::from_iter((!skipped.is_empty()).then_some(note)),
        names,
        skipped: skipped.into_keys().collect(),
        rendered: false,
    })
}
