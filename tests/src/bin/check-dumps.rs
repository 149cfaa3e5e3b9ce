//! Usage: `check-dumps CLIF EVENTS DUMP_FOLDER`, for inputs that are too large for a test.

fn main() {
    let paths: Vec<std::path::PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    println!("{} functions agree", isojit_tests::check_dumps(&paths[0], &paths[1], &paths[2]));
}
