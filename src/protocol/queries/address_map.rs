//! Queries about what lies at an address: the process's mappings.

use std::ops::Range;

use crate::protocol::*;

queries! {
    /// The thread must be a host thread: a wave refuses the command. A core file lists files only.
    pub struct ListMappings {
        pub thread: ThreadId,
    }

    /// The mappings that a child would not inherit, which is how ROCm marks pinned memory. It runs on GDB's machine.
    pub struct ListPinned {
        pub pid: u32,
    }

    /// Needs [`Capabilities::hip_errors`].
    pub struct CatchHipErrors;
}

/// In address order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mappings(Vec<Mapping>);

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub range: Range<u64>,
    /// `rw-p`. GDB 11 and earlier do not say.
    pub permissions: Option<String>,
    pub name: String,
}

impl Mappings {
    pub fn parse(text: &str) -> Self {
        let mapping = |line: &str| {
            let mut words = line.split_whitespace().peekable();
            let mut number = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
            let (start, end, _size, _offset) = (number()?, number()?, number()?, number()?);
            let permissions = words.next_if(|word| word.len() == 4 && word.chars().all(|flag| "rwxsp-".contains(flag)));
            let name = words.collect::<Vec<_>>().join(" ");
            Some(Mapping { range: start..end, permissions: permissions.map(str::to_owned), name })
        };
        text.lines().filter_map(mapping).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.0.iter()
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.range.end <= address);
        self.0.get(index).filter(|mapping| mapping.range.contains(&address))
    }
}

impl FromIterator<Mapping> for Mappings {
    fn from_iter<I: IntoIterator<Item = Mapping>>(mappings: I) -> Self {
        let mut mappings = Vec::from_iter(mappings);
        mappings.sort_by_key(|mapping| mapping.range.start);
        Self(mappings)
    }
}

impl Mapping {
    /// The driver maps GPU memory that the host cannot reach as `---`, so its permissions say nothing of the GPU's.
    pub fn is_gpu_memory(&self) -> bool {
        self.name.starts_with("/dev/dri/") || self.name.starts_with("/dev/kfd")
    }

    pub fn render_node(&self) -> Option<&str> {
        self.name.starts_with("/dev/dri/renderD").then_some(&self.name)
    }

    pub fn is(&self, pattern: impl Fn(&str) -> bool) -> bool {
        self.permissions.as_deref().is_some_and(pattern)
    }
}

impl Query for ListMappings {
    type Answer = Mappings;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&format!("--thread {}", self.thread), "info proc mappings")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Mappings> {
        let mappings = Mappings::parse(&nth(replies, 0)?.text());
        if mappings.0.is_empty() { Err(Unavailable::because("GDB listed no mappings")) } else { Ok(mappings) }
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl Query for ListPinned {
    type Answer = Vec<Range<u64>>;

    /// Each line comes behind a tag, so that none reads as an MI record.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let select = r"/^[0-9a-f]*-[0-9a-f]* /h; /^VmFlags:.* dc/{g; s/^\([^ ]*\).*/pinned: \1/p;}";
        vec![console("", posix_shell(format!("timeout 10 sed -n '{select}' /proc/{}/smaps 2>/dev/null", self.pid)))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let range = |line: &str| {
            let (start, end) = line.trim().strip_prefix("pinned: ")?.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        Ok(nth(replies, 0)?.text().lines().filter_map(range).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl Query for CatchHipErrors {
    type Answer = ();

    /// The console's form is older than MI's, and announces the catchpoint.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "catch hiperr")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_mappings_with_and_without_permissions() {
        let mappings = Mappings::parse(
            "process 7\n Start Addr End Addr Size Offset Perms objfile\n\
             0x2000 0x3000 0x1000 0x0 ---s /dev/dri/renderD128\n 0x1000 0x1800 0x800 0x0 /my app\n",
        );
        let seen = |address| mappings.at(address).map(|one| (one.permissions.as_deref(), &*one.name));
        assert_eq!(seen(0x1000), Some((None, "/my app")));
        assert_eq!(seen(0x1800), None);
        assert_eq!(seen(0x2fff), Some((Some("---s"), "/dev/dri/renderD128")));
    }
}
