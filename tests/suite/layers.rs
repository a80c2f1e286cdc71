//! Holds the modules to the order in `docs/architecture.md`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::*;

/// A module may use those of earlier layers. `screenshot`, which writes pictures, needs no session.
const LAYERS: [&[&str]; 13] = [
    &["mi", "isa", "config", "output", "probe", "signals"],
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
    trials![=> imports_point_one_way, the_screen_asks_gdb_nothing, files_of_a_folder_import_no_cycle]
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
            let lists =
                import.captures_iter(&text).flat_map(|found| found.iter().skip(1).flatten().collect::<Vec<_>>());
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

/// It hands the debugger to a procedure. Facts come through a `Lookup`, which also works on a recording.
fn the_screen_asks_gdb_nothing() {
    let asking = regex::Regex::new(r"\.(ask|tell|fetch)\(|gdb\s*\.(gather|until)\(").unwrap();
    assert!(sources(&project_file("src/procedures")).iter().any(|(_, text)| asking.is_match(text)));
    for (path, text) in sources(&project_file("src/ui")) {
        assert!(!asking.is_match(&text), "{path} asks GDB itself; call a procedure");
    }
}

/// A folder's `mod.rs` may name its members, as the tables of actions and panes do.
fn files_of_a_folder_import_no_cycle() {
    let import = regex::Regex::new(r"super::(\w+)").unwrap();
    let mut imports = BTreeMap::new();
    for (path, text) in sources(&project_file("src")).iter().filter(|(path, _)| !path.ends_with("mod.rs")) {
        let sibling = |name: &str| Path::new(path).with_file_name(format!("{name}.rs")).display().to_string();
        imports.insert(path.clone(), import.captures_iter(text).map(|found| sibling(&found[1])).collect::<Vec<_>>());
    }
    assert!(imports.values().flatten().filter(|used| imports.contains_key(*used)).count() > 100);
    // Take away the files that import none of those left. Only cycles remain, and what imports them.
    while let Some(free) = imports.iter().find(|(_, used)| !used.iter().any(|used| imports.contains_key(used))) {
        imports.remove(&free.0.clone());
    }
    assert!(imports.is_empty(), "these files are in a cycle of imports, or import one: {:#?}", imports.keys());
}

/// Each file's path and its code, without unit tests.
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
            let text = std::fs::read_to_string(&path).unwrap();
            vec![(path.display().to_string(), text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())]
        }
    };
    paths.flat_map(read).collect()
}
