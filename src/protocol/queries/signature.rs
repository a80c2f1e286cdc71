//! The arguments of a kernel that has no debug information for them: one of Triton's, or of a stripped library.

use serde::Deserialize;

use crate::protocol::*;

/// The scripts that read a code object's metadata and Triton's cache, for another script to follow.
pub const SIGNATURE_READER: &str =
    concat!(include_str!("../python/code_object.py"), include_str!("../python/triton_arguments.py"));

queries! {
    /// It needs a GDB with Python.
    pub struct KernelSignature {
        pub thread: ThreadId,
        /// GDB's name for the code object, which is a URI.
        pub code_object: String,
        pub entry: Address,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DeclaredArgument {
    /// Empty if it is unknown, as is the type.
    pub name: String,
    /// As Triton or C++ spells it: `*f32`, `float const*`.
    pub type_name: String,
    /// In bytes, in the launch's block of arguments.
    pub offset: u32,
    pub size: u32,
    pub is_pointer: bool,
}

impl Query for KernelSignature {
    type Answer = Vec<DeclaredArgument>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let (script, uri) =
            (include_str!("../python/kernel_signature.py"), serde_json::Value::from(&*self.code_object));
        let program = format!("{SIGNATURE_READER}{script}show_signature({uri}, {})", self.entry);
        vec![console(&format!("--thread {}", self.thread), python(&program))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<DeclaredArgument>> {
        let text = nth(replies, 0)?.text();
        let arguments = text.lines().filter_map(|line| line.strip_prefix("argument "));
        arguments.map(|json| serde_json::from_str(json).map_err(Unavailable::because)).collect()
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}
