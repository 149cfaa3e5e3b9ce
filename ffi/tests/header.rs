//! The committed header and list of symbols match the source. `ISOJIT_UPDATE=1` rewrites them.

use std::path::Path;

const FOLDER: &str = env!("CARGO_MANIFEST_DIR");

fn check(name: &str, current: &str) {
    let path = Path::new(FOLDER).join(name);
    if std::env::var_os("ISOJIT_UPDATE").is_some() {
        std::fs::write(&path, current).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    assert!(
        committed == current,
        "{name} is out of date: run ISOJIT_UPDATE=1 cargo test -p isojit-ffi"
    );
}

/// cbindgen lists all constants before all types. Each group reads better after its type.
fn constants_after_their_types(header: &str) -> String {
    let (mut blocks, mut groups): (Vec<String>, Vec<(String, String)>) = Default::default();
    let sources: String = ["client", "compiler", "common"]
        .iter()
        .flat_map(|folder| std::fs::read_dir(Path::new(FOLDER).join("src").join(folder)).unwrap())
        .flat_map(|file| std::fs::read_to_string(file.unwrap().path()))
        .collect();
    for block in header.split("\n\n") {
        let constant =
            block.lines().last().and_then(|line| line.strip_prefix("#define ")?.split(' ').next());
        let typed = constant.and_then(|name| {
            sources.split_once(&format!("pub const {name}: isojit_"))?.1.split(' ').next()
        });
        match typed {
            Some(name) => groups.push((format!(" isojit_{name};"), block.to_owned())),
            None => blocks.push(block.to_owned()),
        }
    }
    for (ending, constant) in groups {
        let home = blocks.iter_mut().find(|block| {
            block.lines().any(|line| line.starts_with("typedef") && line.ends_with(&ending))
        });
        *home.unwrap_or_else(|| panic!("no typedef of{ending}")) += &format!("\n{constant}");
    }
    blocks.join("\n\n")
}

#[test]
fn the_header_and_the_symbols_are_current() {
    let config = cbindgen::Config {
        header: Some(include_str!("../src/preamble.h").trim_end().into()),
        ..cbindgen::Config::from_file(Path::new(FOLDER).join("cbindgen.toml")).unwrap()
    };
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_src(Path::new(FOLDER).join("src/lib.rs"))
        .with_config(config)
        .generate()
        .unwrap()
        .write(&mut header);
    let header = constants_after_their_types(&String::from_utf8(header).unwrap());
    let (body, guard) = header.split_at(header.rfind("#endif").unwrap());
    let header = format!("{body}{}\n{guard}", include_str!("../src/inline.h"));
    check("include/isojit.h", &header);

    let declarations = header.lines().filter(|line| {
        !line.starts_with(['/', ' ', '#'])
            && !line.starts_with("typedef")
            && !line.starts_with("static")
    });
    let mut symbols: Vec<_> =
        declarations.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next()).collect();
    symbols.sort_unstable();
    check("symbols.txt", &(symbols.join("\n") + "\n"));
}
