//! Downloads of the official files, which go on where they stopped and are checked before they count.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::Digest;
use ureq::tls::{RootCerts, TlsConfig};

use super::progress::Progress;
use super::{Cause, Error};

/// A download ends after this many tries in a row that bring it no further.
const TRIES: usize = 3;

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

/// A published checksum, in lower-case hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// MD5.
    Md5(String),
    /// SHA-256.
    Sha256(String),
    /// The name that git gives the file's contents.
    GitBlob(String),
}

/// A file to download.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    /// Its address, whose last part is its name.
    pub url: String,
    /// Its checksum, if one is published.
    pub checksum: Option<Checksum>,
}

impl Download {
    /// The names that [`official`](Self::official) knows.
    pub const NAMES: [&str; 7] = [
        "3dshapes",
        "dsprites",
        "dsprites-hdf5",
        "cars3d",
        "celeba",
        "chairs",
        "mnist",
    ];

    /// The files of an official data set, the one to train on first. With a `mirror`, they come from
    /// that folder of a server, under their own names.
    ///
    /// # Errors
    /// [`Error::Invalid`] for an unknown name, and for CelebA without a mirror: it has no plain address.
    pub fn official(name: &str, mirror: Option<&str>) -> Result<Vec<Self>, Error> {
        const SPRITES: &str = "https://raw.githubusercontent.com/deepmind/dsprites-dataset/master";
        let md5 = |sum: &str| Some(Checksum::Md5(sum.into()));
        let sha256 = |sum: &str| Some(Checksum::Sha256(sum.into()));
        let (folder, files) = match name {
            "3dshapes" => ("https://storage.googleapis.com/3d-shapes", vec![("3dshapes.h5", sha256("0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785"))]),
            "dsprites" => (SPRITES, vec![("dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz", Some(Checksum::GitBlob("d98996d3f8ee1550e06b9d4ed78d0beb478910d5".into())))]),
            "dsprites-hdf5" => (SPRITES, vec![("dsprites_ndarray_co1sh3sc6or40x32y32_64x64.hdf5", sha256("729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb"))]),
            "cars3d" => ("http://www.scottreed.info/files", vec![("nips2015-analogy-data.tar.gz", md5("4e866a7919c1beedf53964e6f7a23686"))]),
            "chairs" => ("https://www.di.ens.fr/willow/research/seeing3Dchairs/data", vec![("rendered_chairs.tar", None)]),
            "mnist" => ("https://raw.githubusercontent.com/fgnt/mnist/master", vec![
                ("train-images-idx3-ubyte.gz", md5("f68b3c2dcbeaaa9fbdd348bbdeb94873")),
                ("train-labels-idx1-ubyte.gz", md5("d53e105ee54ea40749a09fcbcd1e9432")),
                ("t10k-images-idx3-ubyte.gz", md5("9fb629c4189551a2d022fa330f9573f3")),
                ("t10k-labels-idx1-ubyte.gz", md5("ec29112dd5afa0611ce80d1b7f02629c")),
            ]),
            "celeba" if mirror.is_some() => ("", vec![
                ("img_align_celeba.zip", md5("00d2c5bc6d35e252742224ab0c1e8fcb")),
                ("list_attr_celeba.txt", md5("75e246fa4810816ffd6ee81facbd244c")),
            ]),
            "celeba" => return Err(Error::Invalid(
                "CelebA has no address that a program can fetch: download img_align_celeba.zip and list_attr_celeba.txt from http://mmlab.ie.cuhk.edu.hk/projects/CelebA.html, or name a --mirror".into(),
            )),
            _ => return Err(Error::Invalid(format!("there is no data set `{name}`; there are {}", Self::NAMES.join(", ")))),
        };
        let folder = mirror.unwrap_or(folder).trim_end_matches('/');
        Ok(files
            .into_iter()
            .map(|(name, checksum)| Self {
                url: format!("{folder}/{name}"),
                checksum,
            })
            .collect())
    }

    /// Downloads it into `folder`, with progress on standard error, and returns its path. A file that
    /// is there already is checked and left alone. Until it is whole, its name ends in `.partial`.
    ///
    /// # Errors
    /// [`Error::Fetch`] if the server or the disk fails, or the checksum is wrong.
    pub fn fetch(&self, folder: &Path) -> Result<PathBuf, Error> {
        let name = self.url.rsplit('/').next().unwrap_or_default();
        let path = folder.join(name);
        match self.fetch_to(&path, &folder.join(format!("{name}.partial"))) {
            Ok(()) => Ok(path),
            Err(cause) => Err(Error::Fetch {
                url: self.url.clone(),
                path,
                cause,
            }),
        }
    }

    fn fetch_to(&self, path: &Path, partial: &Path) -> io::Result<()> {
        if path.exists() {
            return match self.fault(&mut File::open(path)?)? {
                Some(fault) => Err(io::Error::other(format!(
                    "that file exists, and {fault}; move it away first"
                ))),
                None => Ok(()),
            };
        }
        let agent = self.agent()?;
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(partial)?;
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("another process is downloading it"));
        }
        let progress = Progress::new(format!("Downloading {}", path.display()), false);
        let (mut furthest, mut failures) = (file.metadata()?.len(), 0);
        let mut resumed = furthest > 0;
        loop {
            let outcome = self.request(&agent, &mut file, &progress);
            let length = file.metadata()?.len();
            let error = match outcome.and_then(|()| self.fault(&mut file)) {
                Ok(None) => break,
                // What an earlier try left may have been of another file.
                Ok(Some(_)) if std::mem::take(&mut resumed) => {
                    file.set_len(0)?;
                    furthest = 0;
                    continue;
                }
                Ok(Some(fault)) => {
                    fs::remove_file(partial)?;
                    return Err(io::Error::other(fault));
                }
                Err(error) => error,
            };
            failures = if length > furthest { 0 } else { failures + 1 };
            furthest = furthest.max(length);
            if failures == TRIES && length == 0 {
                fs::remove_file(partial)?;
                return Err(error);
            } else if failures == TRIES {
                return Err(io::Error::other(format!(
                    "{error}; fetch it again to go on from byte {length}"
                )));
            }
        }
        file.sync_all()?;
        fs::rename(partial, path)
    }

    /// Appends what the server has beyond the file's end.
    fn request(&self, agent: &ureq::Agent, file: &mut File, progress: &Progress) -> io::Result<()> {
        let mut have = file.seek(io::SeekFrom::End(0))?;
        let mut request = agent.get(&self.url).header("Accept-Encoding", "identity");
        if have > 0 {
            request = request.header("Range", format!("bytes={have}-"));
        }
        let response = request.call().map_err(io::Error::other)?;
        let range = response
            .headers()
            .get("Content-Range")
            .and_then(|range| range.to_str().ok());
        let range = range.unwrap_or_default();
        match response.status().as_u16() {
            206 if range.starts_with(&format!("bytes {have}-")) => {}
            416 if range == format!("bytes */{have}") => return Ok(()),
            // A page of apology must not cost what has been downloaded.
            200 if response.body().mime_type() == Some("text/html") => {
                return Err(io::Error::other("the server sent a web page in its place"));
            }
            status @ (200 | 206 | 416) => {
                file.set_len(0)?;
                have = file.seek(io::SeekFrom::Start(0))?;
                if status != 200 {
                    return Err(io::Error::other(
                        "the server cannot go on from where it stopped",
                    ));
                }
            }
            _ => {
                return Err(io::Error::other(format!(
                    "the server answered {}",
                    response.status()
                )));
            }
        }
        progress.start(
            have,
            response
                .body()
                .content_length()
                .map_or(0, |rest| have + rest),
        );
        let (mut body, mut block) = (response.into_body().into_reader(), vec![0; 1 << 16]);
        loop {
            match body.read(&mut block)? {
                0 => return Ok(()),
                length => {
                    file.write_all(&block[..length])?;
                    progress.advance(length);
                }
            }
        }
    }

    /// Why this is not the file, if it is not.
    fn fault(&self, file: &mut File) -> io::Result<Option<String>> {
        fn digest<D: Digest>(prefix: &str, file: &mut File) -> io::Result<String> {
            let (mut digest, mut block) = (D::new_with_prefix(prefix), vec![0; 1 << 20]);
            file.rewind()?;
            while let length @ 1.. = file.read(&mut block)? {
                digest.update(&block[..length]);
            }
            Ok(digest
                .finalize()
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect())
        }
        let mut head = Vec::new();
        file.rewind()?;
        (&*file).take(1024).read_to_end(&mut head)?;
        if let page @ Cause::WebPage = Cause::unknown(&head) {
            return Ok(Some(page.to_string()));
        }
        let (found, published) = match &self.checksum {
            None => return Ok(head.is_empty().then(|| "it is empty".into())),
            Some(Checksum::Md5(sum)) => (digest::<md5::Md5>("", file)?, sum),
            Some(Checksum::Sha256(sum)) => (digest::<sha2::Sha256>("", file)?, sum),
            Some(Checksum::GitBlob(sum)) => (
                digest::<sha1::Sha1>(&format!("blob {}\0", file.metadata()?.len()), file)?,
                sum,
            ),
        };
        Ok((found != *published)
            .then(|| format!("its checksum is {found}, not the published {published}")))
    }

    fn agent(&self) -> io::Result<ureq::Agent> {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        // Graviola is the one TLS provider for rustls that is mature and needs no C compiler.
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let provider = graviola::util::is_cpu_supported().then(rustls_graviola::default_provider);
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let provider = None;
        let provider = provider.ok_or_else(|| {
            io::Error::other("this processor lacks instructions that the downloader needs; use curl or a browser")
        })?;
        let config = ureq::Agent::config_builder()
            .tls_config(
                tls.unversioned_rustls_crypto_provider(std::sync::Arc::new(provider))
                    .build(),
            )
            .http_status_as_error(false)
            .timeout_connect(PATIENCE)
            .timeout_per_read(PATIENCE);
        Ok(config.build().new_agent())
    }
}
