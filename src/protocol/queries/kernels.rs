//! Queries about a program that has not touched the GPU yet: its kernels and its environment.

use itertools::Itertools;

use crate::protocol::*;

/// What clang puts before the name of the host function that launches a kernel.
const STUB: &str = "__device_stub__";

queries! {
    /// GDB sees no device code before it loads, so the kernels are known by their stubs.
    pub struct Kernels;

    /// The same, each with its line, and kept for the panes.
    pub struct ListKernels;

    /// The line of a host address, for which no thread is needed.
    pub struct LineAt {
        pub address: Address,
    }

    /// A variable of the environment that the current inferior would start with.
    pub struct Environment {
        pub name: String,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    pub name: String,
    pub source: Option<SourceLine>,
    /// GDB may list a template's stub by its address alone, though it has a line.
    pub stub: Option<Address>,
}

pub fn is_kernel_stub(function: &str) -> bool {
    function.contains(STUB)
}

impl Query for Kernels {
    type Answer = Vec<String>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-symbol-info-functions --include-nondebug --name {STUB} --max-results 1000")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<String>> {
        Ok(ListKernels.read(replies)?.into_iter().map(|kernel| kernel.name).sorted().collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ListKernels {
    type Answer = Vec<Kernel>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        Kernels.commands(can)
    }

    /// The program's own come first, in the order of its source.
    fn read(&self, replies: &[Reply]) -> Fact<Vec<Kernel>> {
        let symbols = nth(replies, 0)?.get("symbols");
        let described = symbols.get("debug").items().flat_map(|file| {
            let path = OsText::read(file.get("fullname"));
            file.get("symbols").items().map(move |symbol| (symbol, path.clone().zip(symbol.get("line").parse())))
        });
        let bare = symbols.get("nondebug").items().map(|symbol| (symbol, None));
        let kernels = described.chain(bare).filter_map(|(symbol, place)| {
            let source = place.map(|(file, line)| SourceLine { file, line });
            Some(Kernel { name: kernel_of(&symbol.get("name").text())?, source, stub: symbol.get("address").parse() })
        });
        let order = |kernel: &Kernel| {
            let is_in_header = kernel.source.as_ref().is_some_and(|source| is_library_file(&source.file.to_string()));
            let is_own = !is_in_header && !is_library_function(&kernel.name);
            (!is_own, kernel.source.is_none(), kernel.source.clone(), kernel.name.clone())
        };
        Ok(kernels.unique_by(|kernel| kernel.name.clone()).sorted_by_cached_key(order).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for LineAt {
    type Answer = SourceLine;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-data-disassemble -s {} -e {:#x} -- 4", self.address, self.address.0.saturating_add(1))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<SourceLine> {
        let line = nth(replies, 0)?.get("asm_insns").items().find_map(SourceLine::read);
        line.ok_or(Unavailable::because("it has no line information; build it with -g"))
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

fn kernel_of(stub: &str) -> Option<String> {
    let name = without_return_type(without_parameters(stub.trim_end_matches("@plt")));
    is_kernel_stub(name).then(|| name.replacen(STUB, "", 1))
}

impl Query for Environment {
    type Answer = Option<String>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", format!("show environment {}", self.name))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Option<String>> {
        let text = nth(replies, 0)?.text();
        Ok(text.lines().find_map(|line| Some(line.strip_prefix(&self.name)?.strip_prefix(" =")?.trim().to_owned())))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_a_kernel_after_its_stub() {
        assert_eq!(kernel_of("__device_stub__saxpy(float, float*)").unwrap(), "saxpy");
        assert_eq!(kernel_of("void blas::__device_stub__scale<int, 4>(int*)").unwrap(), "blas::scale<int, 4>");
        assert_eq!(kernel_of("__device_stub__plain@plt").unwrap(), "plain");
        assert_eq!(kernel_of("main"), None);
    }
}
