//! Queries about a program that has not touched the GPU yet: its kernels and its environment.

use itertools::Itertools;

use crate::protocol::*;

/// What clang puts before the name of the host function that launches a kernel.
const STUB: &str = "__device_stub__";

queries! {
    /// GDB sees no device code before it loads, so the kernels are known by their stubs.
    pub struct Kernels;

    /// The same, kept for the panes, and with the program's own first.
    pub struct ListKernels;

    /// A variable of the environment that the current inferior would start with.
    pub struct Environment {
        pub name: String,
    }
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
        let symbols = nth(replies, 0)?.get("symbols");
        let described = symbols.get("debug").items().flat_map(|file| file.get("symbols").items());
        let stubs = described.chain(symbols.get("nondebug").items()).map(|symbol| symbol.get("name").text());
        Ok(stubs.filter_map(|stub| kernel_of(&stub)).sorted().dedup().collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ListKernels {
    type Answer = Vec<String>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        Kernels.commands(can)
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<String>> {
        Ok(Kernels.read(replies)?.into_iter().sorted_by_key(|kernel| is_library_function(kernel)).collect())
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
