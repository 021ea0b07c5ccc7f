//! Arrays that follow a header as plain numbers, and MNIST's IDX, which is no more than that.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Mutex;

use flate2::bufread::MultiGzDecoder;

use super::Found;
use super::array::{self, Element, Kind, Layout};
use crate::data::Cause;
use crate::data::convert::{Sink, Stop};

/// Where images are interleaved, this many are read at once, so that no read is tiny. It is odd,
/// since a stride that is a power of two would defeat the processor's cache.
const INTERLEAVED: usize = 2047;

/// What a header says.
pub struct Header {
    pub dims: Vec<u64>,
    pub element: Element,
    pub column_major: bool,
}

impl Header {
    /// Fails unless the array is `found` bytes long.
    pub fn expect_bytes(&self, found: u64) -> Result<(), Cause> {
        let size = self.element.size as u64;
        let expected = self
            .dims
            .iter()
            .fold(size, |bytes, &n| bytes.saturating_mul(n));
        match found == expected {
            true => Ok(()),
            false => Err(Cause::Damaged(format!(
                "{found} bytes of values where the header promises {expected}"
            ))),
        }
    }

    /// Converts the array that is the rest of `stream`.
    pub fn convert(&self, mut stream: impl Read + Seek + Send, sink: &Sink) -> Result<(), Stop> {
        let layout = Layout::new(&self.dims, self.column_major, sink.options)?;
        let start = stream.stream_position().map_err(Cause::Io)?;
        self.expect_bytes(stream.seek(SeekFrom::End(0)).map_err(Cause::Io)? - start)?;
        let stream = Mutex::new(stream);
        self.convert_with(&layout, false, sink, |offset, bytes| {
            let mut stream = stream.lock().map_err(|_| io::ErrorKind::Other)?;
            stream.seek(SeekFrom::Start(start + offset))?;
            stream.read_exact(bytes)
        })
    }

    /// Converts the array that is the remaining `bytes` of a stream that cannot seek.
    pub fn convert_stream(
        &self,
        stream: impl Read + Send,
        bytes: u64,
        sink: &Sink,
    ) -> Result<(), Stop> {
        let layout = Layout::new(&self.dims, self.column_major, sink.options)?;
        self.expect_bytes(bytes)?;
        if !layout.is_sequential() {
            return self.convert(sink.spool(stream)?, sink);
        }
        let stream = Mutex::new(stream);
        let lock = || {
            stream
                .lock()
                .map_err(|_| io::Error::from(io::ErrorKind::Other))
        };
        self.convert_with(&layout, true, sink, |_, bytes| lock()?.read_exact(bytes))?;
        // Reading on to the very end is what makes an archive verify the member's checksum.
        let end = lock().and_then(|mut stream| stream.read(&mut [0]));
        Ok(end.map(drop).map_err(Cause::damaged)?)
    }

    fn convert_with(
        &self,
        layout: &Layout,
        in_order: bool,
        sink: &Sink,
        read_at: impl Fn(u64, &mut [u8]) -> io::Result<()> + Sync,
    ) -> Result<(), Stop> {
        let mut chunk = layout.dims.clone();
        if let Some(axis) = layout.images {
            chunk[axis] = if layout.is_sequential() {
                1
            } else {
                INTERLEAVED
            };
        }
        let axis = layout.images.unwrap_or(0);
        let (outer, rest) = layout.dims.split_at(axis);
        let outer: usize = outer.iter().product();
        let inner = rest[1..].iter().product::<usize>() * self.element.size;
        array::convert(layout, self.element, &chunk, in_order, sink, |ranges| {
            let run = ranges[axis].len() * inner;
            let mut bytes = vec![0; outer * run];
            for (index, part) in bytes.chunks_exact_mut(run).enumerate() {
                let offset = (index * rest[0] + ranges[axis].start) as u64 * inner as u64;
                read_at(offset, part).map_err(Cause::damaged)?;
            }
            Ok(self.element.values(bytes))
        })
    }

    /// The numbers that are the rest of `stream`, in row-major order if they are a table: if at
    /// most one axis after the first is longer than 1.
    pub fn table(&self, mut stream: impl Read) -> Result<Vec<f64>, Cause> {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).map_err(Cause::damaged)?;
        self.expect_bytes(bytes.len() as u64)?;
        let values = self.element.decode(&bytes, |number| number);
        Ok(match self.dims[..] {
            [rows @ (1..), _, ..] if self.column_major => {
                let (rows, width) = (rows as usize, values.len() / rows as usize);
                (0..values.len())
                    .map(|i| values[i % width * rows + i / width])
                    .collect()
            }
            _ => values,
        })
    }
}

pub fn read_idx(mut file: File, sink: &Sink) -> Result<Found, Stop> {
    let header = idx_header(&mut file)?;
    if header.dims.len() == 1 {
        return Err(
            Cause::NoImages("it holds labels; name the file of images beside it".into()).into(),
        );
    }
    header.convert(file, sink).map(|()| Found::default())
}

/// The dimensions and the values of an IDX file, which may be gzipped.
pub fn idx_labels(path: &Path) -> Result<(Vec<u64>, Vec<f64>), Cause> {
    let mut file = BufReader::new(File::open(path).map_err(Cause::Io)?);
    let mut stream: Box<dyn Read> = match file.fill_buf().map_err(Cause::Io)? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let header = idx_header(&mut stream)?;
    let values = header.table(stream)?;
    Ok((header.dims, values))
}

fn idx_header(stream: &mut impl Read) -> Result<Header, Cause> {
    let mut word = || {
        let mut bytes = [0; 4];
        stream
            .read_exact(&mut bytes)
            .map(|()| bytes)
            .map_err(Cause::damaged)
    };
    let magic = word()?;
    let element = match magic {
        [0, 0, 8, _] => Element::new(Kind::Unsigned, 1, true),
        [0, 0, 9, _] => Element::new(Kind::Signed, 1, true),
        [0, 0, 11, _] => Element::new(Kind::Signed, 2, true),
        [0, 0, 12, _] => Element::new(Kind::Signed, 4, true),
        [0, 0, 13, _] => Element::new(Kind::Float, 4, true),
        [0, 0, 14, _] => Element::new(Kind::Float, 8, true),
        _ => None,
    };
    let element = element.ok_or_else(|| Cause::unknown(&magic))?;
    let dims = (0..magic[3]).map(|_| Ok(u32::from_be_bytes(word()?).into()));
    Ok(Header {
        element,
        dims: dims.collect::<Result<_, Cause>>()?,
        column_major: false,
    })
}
