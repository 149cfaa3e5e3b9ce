//! The scripted compiler as an isolate.

fn main() {
    if std::env::args().nth(1).as_deref() == Some("--from-the-future") {
        // The handshake's fixed layout: versions 7 to 9, and nothing else.
        let hello =
            [&b"isojit\0\0"[..], &7u32.to_ne_bytes(), &9u32.to_ne_bytes(), &[0; 24]].concat();
        // SAFETY: it only writes the buffer to the inherited socket.
        unsafe { libc::write(3, hello.as_ptr().cast(), hello.len()) };
        loop {
            std::thread::park();
        }
    }
    isojit::serve_if_isolate(isojit_tests::Scripted::from_setup);
    println!("not an isolate");
}
