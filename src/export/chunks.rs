//! Cuts a response into chunks, so that it is written as the client takes it and is never held whole.

use bytes::Bytes;

pub const CHUNK_BYTES: usize = 64 << 10;
/// A longer line only makes its chunk grow.
const LINE_BYTES: usize = 2 << 10;

pub struct Chunks {
    pub current: Vec<u8>,
}

impl Chunks {
    pub fn new() -> Chunks {
        Chunks { current: Vec::with_capacity(CHUNK_BYTES) }
    }

    pub fn push(&mut self, text: &str) {
        self.current.extend_from_slice(text.as_bytes());
    }

    pub fn take_full(&mut self) -> Option<Bytes> {
        let is_full = self.current.len() + LINE_BYTES > CHUNK_BYTES;
        is_full.then(|| std::mem::replace(self, Chunks::new()).finish())
    }

    pub fn finish(self) -> Bytes {
        self.current.into()
    }
}
