//! Hashing the inputs of a compilation.

/// A BLAKE3 hash.
pub type Digest = [u8; 32];

/// Hashes a list of fields, each with its length, so that no two lists give the same bytes.
#[derive(Clone, Default)]
pub struct Hasher(blake3::Hasher);

impl Hasher {
    /// Adds a field.
    pub fn add(&mut self, field: impl AsRef<[u8]>) -> &mut Self {
        let field = field.as_ref();
        self.0.update(&(field.len() as u64).to_le_bytes()).update(field);
        self
    }

    /// Adds a field that is long. BLAKE3 is several times as fast on input that begins at a multiple of
    /// its widest step, so it is hashed apart.
    pub fn add_long(&mut self, field: &[u8]) -> &mut Self {
        self.add(blake3::hash(field).as_bytes())
    }

    /// The hash of the fields so far.
    pub fn finish(&self) -> Digest {
        self.0.finalize().into()
    }
}

#[test]
fn the_border_between_fields_counts() {
    let of = |[a, b]: [&str; 2]| Hasher::default().add(a).add(b).finish();
    assert_ne!(of(["ab", "c"]), of(["a", "bc"]));
}
