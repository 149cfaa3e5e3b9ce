//! A request together with its task's inputs. They cross as one run of bytes, so a cache's key, a recording,
//! a pool and a cluster cover the inputs without knowing of them.
//!
//! The request comes first, then each input with its length before it, then the request's length and a mark.
//! Lengths are 8 bytes, little-endian. Bytes that do not end with the mark are a request alone.

const MARK: &[u8; 16] = b"\xff\0isojit inputs\x01";

/// Whether a request with no inputs must be joined too, since it would be taken for one with some.
#[inline]
pub fn looks_joined(request: &[u8]) -> bool {
    request.ends_with(MARK)
}

/// How many bytes [`join`] adds to a request.
pub fn added_bytes(inputs: &[&[u8]]) -> usize {
    inputs.iter().map(|input| 8 + input.len()).sum::<usize>() + 8 + MARK.len()
}

/// Appends the inputs to a request.
pub fn join(request: &mut Vec<u8>, inputs: &[&[u8]]) {
    let request_length = request.len() as u64;
    for input in inputs {
        request.extend((input.len() as u64).to_le_bytes());
        request.extend(*input);
    }
    request.extend(request_length.to_le_bytes());
    request.extend(MARK);
}

/// The request, and its inputs.
#[inline]
pub fn split(whole: &[u8]) -> (&[u8], Vec<&[u8]>) {
    whole.strip_suffix(MARK).and_then(split_marked).unwrap_or((whole, Vec::new()))
}

fn split_marked(bytes: &[u8]) -> Option<(&[u8], Vec<&[u8]>)> {
    let length = |bytes: &[u8; 8]| usize::try_from(u64::from_le_bytes(*bytes)).ok();
    let (body, request_length) = bytes.split_last_chunk()?;
    let (request, mut rest) = body.split_at_checked(length(request_length)?)?;
    let mut inputs = Vec::new();
    while !rest.is_empty() {
        let (input_length, after) = rest.split_first_chunk()?;
        let (input, after) = after.split_at_checked(length(input_length)?)?;
        inputs.push(input);
        rest = after;
    }
    Some((request, inputs))
}

#[test]
fn what_is_joined_splits_again_and_no_damage_panics() {
    let inputs = [&b"first"[..], b"", MARK];
    let mut whole = MARK.to_vec();
    join(&mut whole, &inputs);
    assert_eq!(whole.len(), MARK.len() + added_bytes(&inputs));
    assert_eq!(split(&whole), (&MARK[..], inputs.into()));
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x80;
        assert_ne!(split(&damaged), split(&whole));
    }
}
