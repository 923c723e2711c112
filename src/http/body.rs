//! A response's body, which many clients can take at their own pace with little memory for each.
//!
//! A large one is kept only as gzip. Its blocks do not refer to each other, so a client that wants
//! plain text needs no decompressor while it stalls.

use super::lock;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use std::sync::Mutex;
use std::{fmt, io};

/// The plain text of one block.
pub const BLOCK_BYTES: usize = 32 << 10;
/// A longer body is compressed, whoever has asked for it.
const MAX_PLAIN_BYTES: usize = 1 << 20;
const WINDOW_BITS: u8 = 15;

#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    pub plain_length: usize,
    /// Empty for plain text. Else where the gzip header ends, and then each block.
    block_ends: Vec<usize>,
}

impl Body {
    pub fn gzip_of(bytes: &[u8]) -> Body {
        let mut writer = BodyWriter::new(true);
        writer.push(bytes);
        writer.finish()
    }

    pub fn is_gzip(&self) -> bool {
        !self.block_ends.is_empty()
    }

    pub fn blocks(&self) -> usize {
        self.block_ends.len().saturating_sub(1)
    }

    pub fn plain_block(&self, index: usize) -> io::Result<Vec<u8>> {
        let block = &self.bytes[self.block_ends[index]..self.block_ends[index + 1]];
        let mut text = Vec::with_capacity(BLOCK_BYTES);
        Decompress::new(false).decompress_vec(block, &mut text, FlushDecompress::Sync)?;
        Ok(text)
    }
}

pub struct BodyWriter {
    plain: Vec<u8>,
    gzip: Option<GzipWriter>,
}

impl BodyWriter {
    pub fn new(as_gzip: bool) -> BodyWriter {
        BodyWriter { plain: Vec::with_capacity(BLOCK_BYTES), gzip: as_gzip.then(GzipWriter::new) }
    }

    fn push(&mut self, bytes: &[u8]) {
        self.plain.extend_from_slice(bytes);
        if self.plain.len() >= if self.gzip.is_some() { BLOCK_BYTES } else { MAX_PLAIN_BYTES } {
            let gzip = self.gzip.get_or_insert_with(GzipWriter::new);
            let (blocks, _) = self.plain.as_chunks::<BLOCK_BYTES>();
            blocks.iter().for_each(|block| gzip.add_block(block, FlushCompress::Full));
            self.plain.drain(..blocks.len() * BLOCK_BYTES);
        }
    }

    pub fn finish(self) -> Body {
        let mut body = match self.gzip {
            Some(gzip) => gzip.finish(&self.plain),
            None => Body { plain_length: self.plain.len(), bytes: self.plain, ..Body::default() },
        };
        body.bytes.shrink_to_fit();
        body
    }
}

impl fmt::Write for BodyWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

impl io::Write for BodyWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.push(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The last body's. A new one takes a large aligned block, which glibc seldom reuses once it is free.
static SPARE_COMPRESSOR: Mutex<Option<Compress>> = Mutex::new(None);

struct GzipWriter {
    compressor: Compress,
    /// It has room for a block that does not compress at all.
    packed: Vec<u8>,
    body: Body,
}

impl GzipWriter {
    fn new() -> GzipWriter {
        let spare = lock(&SPARE_COMPRESSOR).take();
        let compressor =
            spare.unwrap_or_else(|| Compress::new_gzip(Compression::fast(), WINDOW_BITS));
        let packed = Vec::with_capacity(2 * BLOCK_BYTES);
        let mut writer = GzipWriter { compressor, packed, body: Body::default() };
        writer.add_block(&[], FlushCompress::Full);
        writer
    }

    fn add_block(&mut self, text: &[u8], flush: FlushCompress) {
        let GzipWriter { compressor, packed, body } = self;
        compressor.compress_vec(text, packed, flush).expect("any bytes can be compressed");
        body.bytes.append(packed);
        body.block_ends.push(body.bytes.len());
        body.plain_length += text.len();
    }

    fn finish(mut self, last_text: &[u8]) -> Body {
        self.add_block(last_text, FlushCompress::Finish);
        self.compressor.reset();
        *lock(&SPARE_COMPRESSOR) = Some(self.compressor);
        self.body
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Read, Write};

    #[test]
    fn every_client_gets_what_was_written_whatever_its_size_and_however_it_compresses() {
        let noise = |index: usize| (index.wrapping_mul(index) % 1_000_003) as u8;
        let text = |index: usize| b"pmu_cgroup_cycles_total{cpu=\"1\"} 5\n"[index % 35];
        let sizes = [0, 1, BLOCK_BYTES - 1, BLOCK_BYTES, 3 * BLOCK_BYTES + 1, MAX_PLAIN_BYTES + 9];
        for (size, as_gzip) in sizes.into_iter().flat_map(|size| [(size, false), (size, true)]) {
            for written in [noise, text].map(|byte| Vec::from_iter((0..size).map(byte))) {
                let mut writer = BodyWriter::new(as_gzip);
                written.chunks(5000).for_each(|part| writer.write_all(part).unwrap());
                let (body, mut whole) = (writer.finish(), Vec::new());
                assert_eq!(body.plain_length, size);
                assert_eq!(body.is_gzip(), as_gzip || size > MAX_PLAIN_BYTES);
                if !body.is_gzip() {
                    assert!(body.bytes == written);
                    continue;
                }
                flate2::read::GzDecoder::new(&*body.bytes).read_to_end(&mut whole).unwrap();
                let blocks = (0..body.blocks()).flat_map(|index| body.plain_block(index).unwrap());
                assert!(whole == written && blocks.eq(written), "{size}");
            }
        }
    }
}
