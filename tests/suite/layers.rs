//! Holds the modules to the order in `docs/architecture.md`.

use std::path::Path;

use crate::support::*;

/// A module may use those of earlier layers. `screenshot`, which writes pictures, needs no session.
const LAYERS: [&[&str]; 13] = [
    &["mi", "isa", "config", "probe"],
    &["protocol", "theme"],
    &["journal", "highlight", "screenshot"],
    &["session"],
    &["inspect", "gdb"],
    &["diagnosis"],
    &["report"],
    &["procedures", "replay"],
    &["engine"],
    &["ui"],
    &["script"],
    &["terminal"],
    &["cli"],
];

pub fn tests() -> Vec<Trial> {
    trials![=> imports_point_one_way]
}

fn imports_point_one_way() {
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    let import = regex::Regex::new(r"crate::(\w+)::|use crate::\{([^}]*)\}|use crate::(\w+);").unwrap();
    let mut checked = 0;
    for module in
        project_file("src").read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let name = module.file_name().unwrap().to_str().unwrap();
        let own = layer(name).unwrap_or_else(|| panic!("{name} has no layer"));
        for (path, text) in sources(&module) {
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lists = import.captures_iter(code).flat_map(|found| found.iter().skip(1).flatten().collect::<Vec<_>>());
            for used in lists.flat_map(|list| list.as_str().split(',')).map(str::trim).filter(|used| *used != name) {
                assert!(
                    layer(used).is_some_and(|other| other < own) && !(name == "ui" && used == "mi"),
                    "{path} uses {used}"
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 100);
}

fn sources(folder: &Path) -> Vec<(String, String)> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.file_stem().unwrap() != "tests");
    let read = |path: std::path::PathBuf| {
        if path.is_dir() {
            sources(&path)
        } else {
            vec![(path.display().to_string(), std::fs::read_to_string(path).unwrap())]
        }
    };
    paths.flat_map(read).collect()
}
