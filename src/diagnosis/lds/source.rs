//! What the source says of an access to LDS. The compiler's debug information puts every `__shared__` variable at 0.

use std::sync::LazyLock;

use regex::Regex;

use crate::journal::LdsElement;

/// Whether a line does nothing but wait for a value, as `while (!ready) {}` does.
pub fn is_spin_wait(line: &str) -> bool {
    static WAIT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*(do\s*\{\s*\}\s*)?while\s*\(.*\)\s*(\{\s*;?\s*\}|;|.*sleep.*)\s*(//.*)?$")
            .expect("it is valid")
    });
    WAIT.is_match(line)
}

/// The variable of the kernel around `line` that all of `uses` name. `access_bytes` is the narrowest access.
pub fn element_at(source: &[&str], line: usize, uses: &[&str], offset: i64, access_bytes: u32) -> Option<LdsElement> {
    let is_kernel = |text: &&str| text.contains("__global__");
    let start = source.get(..line)?.iter().rposition(is_kernel)?;
    let length = source[start + 1..].iter().position(is_kernel).map_or(source.len() - start, |lines| lines + 1);
    let own: Vec<_> = source[start..start + length].iter().flat_map(|text| declared(text)).collect();
    let is_used = |name: &str| uses.iter().all(|text| words(text).any(|word| word == name));
    let &(name, type_bytes) = itertools::Itertools::exactly_one(own.iter().filter(|(name, _)| is_used(name))).ok()?;
    // Only a kernel's sole variable is known to start at 0.
    let has_others =
        own.len() > 1 || source.iter().take_while(|text| !is_kernel(text)).any(|text| text.contains("__shared__"));
    let bytes = type_bytes.or(Some(access_bytes).filter(|&bytes| bytes <= 4)).filter(|_| !has_others);
    Some(LdsElement { name: name.into(), index: bytes.map(|bytes| offset.div_euclid(bytes.into())) })
}

/// The names that a line declares `__shared__`, each with the size of its type if that is a plain one.
fn declared(line: &str) -> Vec<(&str, Option<u32>)> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w+)\s*(?:\[[^\]]*\]\s*)*[,;]").expect("it is valid"));
    let code = line.split("//").next().unwrap_or_default();
    let Some((_, declaration)) = code.split_once("__shared__") else { return Vec::new() };
    let declaration = declaration.split_inclusive(';').next().unwrap_or_default();
    let declaration = declaration.rsplit_once("> ").map_or(declaration, |(_, names)| names);
    let bytes = words(declaration).find_map(|word| match word {
        "char" | "bool" | "uint8_t" | "int8_t" => Some(1),
        "short" | "__half" | "half" | "uint16_t" | "int16_t" => Some(2),
        "int" | "float" | "uint32_t" | "int32_t" => Some(4),
        "long" | "double" | "size_t" | "uint64_t" | "int64_t" => Some(8),
        _ => None,
    });
    let bytes = if declaration.contains('*') && !declaration.contains('[') { Some(8) } else { bytes };
    NAME.captures_iter(declaration).filter_map(|found| Some((found.get(1)?.as_str(), bytes))).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sole_variable_gets_an_index() {
        let source = [
            "__global__ void one() {",
            "  __shared__ double tile[N][N + 1]; // sum, too;",
            "  tile[y][x] = sum;",
            "__global__ void two() {",
            "  __shared__ float a[2 * N], b[N];",
            "  b[x] = a[x];",
        ];
        let element = |line, uses: &[&str]| element_at(&source, line, uses, 24, 4).map(|it| (it.name, it.index));
        assert_eq!(element(3, &[source[2]]), Some(("tile".into(), Some(3))));
        assert_eq!(element(6, &[source[5], "b[0] = 1;"]), Some(("b".into(), None)));
        assert_eq!(element(6, &[source[5]]), None);
    }

    #[test]
    fn a_loop_that_works_is_no_wait() {
        assert!(is_spin_wait("  while (!ready) {}") && is_spin_wait("while (flag[0] < 2); // wait"));
        assert!(!is_spin_wait("while (i < count) {") && !is_spin_wait("while (i < n) sum += tile[i++];"));
    }
}
