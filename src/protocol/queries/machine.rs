//! Queries about the debugger's machine and the program's file, which may both be behind a launcher.

use std::ops::Range;

use crate::protocol::*;

queries! {
    pub struct DescribeMachine;

    /// The architectures of the machine's GPUs. It needs no process.
    pub struct ListArchitectures;

    /// The loaded program's sections that take up memory.
    pub struct Sections;
}

/// What decides whether a GPU can be used and a process debugged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    pub kfd: DeviceFile,
    /// The most usable of `/dev/dri/renderD*`.
    pub render: DeviceFile,
    /// Yama's `ptrace_scope`, if the kernel has Yama.
    pub ptrace_scope: Option<u8>,
    /// `CAP_SYS_PTRACE`.
    pub may_trace_any: bool,
    /// The variables that hide GPUs, as `NAME=VALUE`.
    pub filters: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum DeviceFile {
    #[default]
    Missing,
    Denied {
        group: String,
    },
    Usable,
}

impl Query for DescribeMachine {
    type Answer = Machine;

    /// Each line comes behind a tag, so that none reads as an MI record.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let script = r#"exec 2>/dev/null; { for file in /dev/kfd /dev/dri/renderD*; do if test -r "$file" -a -w "$file"; then echo "$file usable"; elif test -e "$file"; then echo "$file denied $(stat -c %G "$file")"; fi; done; echo "scope $(cat /proc/sys/kernel/yama/ptrace_scope)"; grep ^CapEff: /proc/self/status; env | grep -E "^(ROCR|HIP|CUDA)_VISIBLE_DEVICES="; echo end; } | sed "s/^/survey: /""#;
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Machine> {
        const CAP_SYS_PTRACE: u32 = 19;
        let text = nth(replies, 0)?.text();
        let mut machine = Machine::default();
        for line in text.lines().filter_map(|line| line.strip_prefix("survey: ")) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["end"] => return Ok(machine),
                ["scope", scope] => machine.ptrace_scope = scope.parse().ok(),
                ["CapEff:", mask] => {
                    machine.may_trace_any =
                        u64::from_str_radix(mask, 16).is_ok_and(|mask| mask >> CAP_SYS_PTRACE & 1 == 1)
                }
                [path, state, ref group @ ..] if path.starts_with("/dev/") => {
                    let file = if path == "/dev/kfd" { &mut machine.kfd } else { &mut machine.render };
                    if state == "usable" {
                        *file = DeviceFile::Usable;
                    } else if *file == DeviceFile::Missing {
                        *file = DeviceFile::Denied { group: group.join(" ") };
                    }
                }
                _ if line.contains("_VISIBLE_DEVICES=") => machine.filters.push(line.to_owned()),
                _ => {}
            }
        }
        Err(Unavailable::because("the debugger could not run a shell"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ListArchitectures {
    type Answer = Vec<String>;

    /// The driver's list is quick, and opens no GPU. `rocminfo` is for a container that hides it.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let script = r#"exec 2>/dev/null; { grep -h "^gfx_target_version [1-9]" /sys/class/kfd/kfd/topology/nodes/*/properties || timeout 20 "$(command -v rocminfo || echo "${ROCM_PATH:-/opt/rocm}/bin/rocminfo")" | grep amdgcn-amd-amdhsa--; } | sed "s/^/gpu: /""#;
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<String>> {
        let text = nth(replies, 0)?.text();
        let names = text.lines().filter_map(|line| read_architecture(line.strip_prefix("gpu: ")?.trim()));
        Ok(itertools::Itertools::unique(names.filter(|name| !name.ends_with("-generic"))).collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

/// From `gfx_target_version 90010`, or `Name: amdgcn-amd-amdhsa--gfx90a:xnack-`.
fn read_architecture(line: &str) -> Option<String> {
    let Some(version) = line.strip_prefix("gfx_target_version ") else {
        return Some(line.split_once("amdhsa--")?.1.split(':').next()?.into());
    };
    let version: u32 = version.parse().ok()?;
    Some(format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100))
}

impl Query for Sections {
    type Answer = Vec<(String, Range<u64>)>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "info files")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let section = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [start, "-", end, "is", name] => Some((name.to_owned(), parse_integer(start)?..parse_integer(end)?)),
            _ => None,
        };
        Ok(nth(replies, 0)?.text().lines().filter_map(section).collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_drivers_numbers_for_architectures() {
        let names = [90010, 90402, 110000].map(|number| read_architecture(&format!("gfx_target_version {number}")));
        assert_eq!(names.map(Option::unwrap), ["gfx90a", "gfx942", "gfx1100"]);
    }
}
