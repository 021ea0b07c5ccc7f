//! Pictures that are decoded when they are asked for, each at its own size, and never cached.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::collection::{Collection, open_zip};
use super::{Format, cars, format_of_file, guarded, is_npz, picture, pictures, resolve};
use crate::data::convert::{given_range, kept};
use crate::data::{Cause, Error, ImageShape, Options};

/// The pictures of a folder, a zip or a tar, in the order of their paths.
pub struct Pictures {
    path: PathBuf,
    collection: Collection,
    members: Vec<usize>,
    /// What else is there.
    pub note: Option<String>,
}

impl Pictures {
    /// `None` for arrays, and for whatever is gzipped.
    pub fn open(path: &Path) -> Result<Option<Self>, Error> {
        let path = resolve(path);
        let open = || {
            let cars = |all: &Collection| all.names.iter().any(|name| cars::is_car(name));
            let Some(collection) = collection_at(&path)?.filter(|all| !cars(all)) else {
                return Ok(None);
            };
            let (members, note) = pictures::among(&collection)?;
            Ok(Some(Self {
                path: path.clone(),
                collection,
                members,
                note,
            }))
        };
        guarded(open).map_err(|cause| Error::File { path, cause })
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    /// The bytes of one, in grey or RGB. Of the options, its size and `skip_damaged` have no say.
    pub fn read(&self, index: usize, options: &Options) -> Result<(Vec<u8>, ImageShape), Error> {
        let member = self.members[index];
        let decode = || {
            let image = picture::decode(&self.collection.read(member)?)?;
            let own = image.white.map(|white| [0.0, white]);
            let range = given_range(&image, options).or(own).ok_or_else(|| {
                Cause::Pixels("its format fixes no white; name black and white, as in --set pixel_range=[0,1]".into())
            })?;
            if image.white.is_none() && image.extremes().is_none() {
                return Err(Cause::Pixels(
                    "it has pixels that are NaN or infinite".into(),
                ));
            }
            let [height, width] = kept(options.crop, image.shape, image.shape);
            let channels = options.channels.unwrap_or(3);
            let shape = ImageShape {
                height,
                width,
                channels,
            };
            let mut pixels = vec![0; shape.bytes()];
            image.fit(range, shape, options, &mut pixels);
            Ok((pixels, shape))
        };
        guarded(decode).map_err(|cause| Error::File {
            path: self.path.clone(),
            cause: self.collection.blame(member, cause),
        })
    }
}

fn collection_at(path: &Path) -> Result<Option<Collection>, Cause> {
    if path.is_dir() {
        return Collection::folder(path).map(Some);
    }
    let mut file = File::open(path).map_err(Cause::Io)?;
    Ok(match format_of_file(&mut file)? {
        Format::Picture => Some(Collection::single(path)),
        Format::Tar => Some(Collection::tar(file)?),
        Format::Zip => Some(Collection::zip(open_zip(file)?)).filter(|zip| !is_npz(zip)),
        _ => None,
    })
}
