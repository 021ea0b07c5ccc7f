//! Holds the modules of `src/` to the one direction that `docs/architecture.md` gives them.

use std::fs;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The modules in the order of the document's table.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|row| !row.starts_with("| module |"));
    let names = rows.skip(2).map_while(|row| row.split('`').nth(1));
    names.map(String::from).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let all = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    all.filter(|word| !word.is_empty())
}

/// The first name of each path from the crate's root, outside comments.
fn roots(source: &str) -> Vec<String> {
    let code = source.lines().filter_map(|line| line.split("//").next());
    let code = Vec::from_iter(code).join("\n");
    let paths = code.split("crate::").skip(1).flat_map(|path| {
        match path
            .strip_prefix('{')
            .and_then(|list| list.split_once("};"))
        {
            Some((list, _)) => list.split(',').collect(),
            None => vec![path],
        }
    });
    let names = paths.filter_map(|path| words(path).next());
    names.map(String::from).collect()
}

#[test]
fn a_module_uses_only_those_before_it() {
    let (layers, src) = (layers(), Path::new(ROOT).join("src"));
    let place = |module: &str| layers.iter().position(|layer| layer == module);
    let lib = fs::read_to_string(src.join("lib.rs")).unwrap();
    let exporter = |name: &str| {
        let mut exports = lib.split("pub use ").skip(1);
        let export = exports.find(|export| words(export).any(|word| word == name))?;
        place(words(export).next()?)
    };

    let mut uses = 0;
    for entry in walkdir::WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let within = path.strip_prefix(&src).unwrap().to_str().unwrap();
        // The command line is a crate of its own.
        let module = words(within).next().unwrap_or_default();
        if !within.ends_with(".rs") || ["lib", "main", "cli"].contains(&module) {
            continue;
        }
        let own = place(module).unwrap_or_else(|| panic!("the table lacks `{module}`"));
        for name in roots(&fs::read_to_string(&path).unwrap()) {
            if let Some(used) = place(&name).or_else(|| exporter(&name)) {
                assert!(used <= own, "{within} uses `{}`", layers[used]);
                uses += usize::from(used < own);
            }
        }
    }
    assert!(uses > layers.len(), "the sources were not understood");
}
