//! Linker options of the shared library.

fn main() {
    println!(
        "cargo::rustc-cdylib-link-arg=-Wl,-soname,libisojit.so.{}",
        env!("CARGO_PKG_VERSION_MAJOR")
    );
    // Its threads and fork handlers must outlive a `dlclose`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
