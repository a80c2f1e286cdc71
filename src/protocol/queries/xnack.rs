//! How the XNACK mode is learnt. Neither GDB nor the architecture tells it.

use crate::isa::Architecture;
use crate::protocol::*;

/// `/proc` shows only the environment that the process began with. This looks for `HSA_XNACK=` in the present one,
/// in GDB's own language, so that no other variable reaches the recording.
const FIND_PRESENT_VALUE: &str = r#"set $wavebreak_entry = (char **)environ
while *$wavebreak_entry
if *(unsigned long long *)*$wavebreak_entry == 0x43414e585f415348 && *(short *)(*$wavebreak_entry + 8) == 0x3d4b
printf "xnack: now=%s\n", *$wavebreak_entry + 10
end
set $wavebreak_entry = $wavebreak_entry + 1
end
end"#;

queries! {
    /// Runs on GDB's machine, in the environment of the live process. Never valid for a core file.
    pub struct DetectXnack {
        pub inferior: InferiorId,
        pub pid: u32,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct XnackEvidence {
    /// `HSA_XNACK`, which a device honours only if it can.
    pub requested: Option<bool>,
    /// The program has set `HSA_XNACK` to something else itself, before or after the runtime read it.
    pub was_changed: bool,
    pub gpus: Vec<ReportedGpu>,
}

/// One GPU as `rocminfo` lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedGpu {
    /// PCI bus, device and function.
    pub bdf: Option<u16>,
    pub architecture: String,
    pub xnack: bool,
}

impl Query for DetectXnack {
    type Answer = XnackEvidence;

    /// Only the lines that matter come back, each behind a tag so that none reads as an MI record.
    /// `rocminfo` opens the GPU, so the probe is kept out of it: it would be held as one of the job's processes.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let environment = format!("/proc/{}/environ", self.pid);
        let script = format!(
            r#"exec 2>/dev/null; tool=$(command -v rocminfo || echo "${{ROCM_PATH:-/opt/rocm}}/bin/rocminfo"); {{ tr "\0" "\n" <{environment} | grep "^HSA_XNACK="; test -r {environment} && {{ grep -zv -e "^LD_PRELOAD=" -e "^WAVEBREAK_PROBE_" {environment}; printf "%s\0" "$tool"; }} | timeout 20 xargs -0 -x env -i | grep -E "BDFID:|amdgcn-amd-amdhsa--"; }} | sed "s/^ */xnack: /""#
        );
        let options = format!("{} --language c", self.inferior.option());
        vec![console("", posix_shell(script)), format!("{}\n{FIND_PRESENT_VALUE}", console(&options, "if 1"))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<XnackEvidence> {
        let present = nth(replies, 1).map(Reply::text).unwrap_or_default();
        Ok(XnackEvidence::parse(&(nth(replies, 0)?.text() + present)))
    }

    fn scope(&self) -> Scope {
        Scope::Run
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl XnackEvidence {
    fn parse(text: &str) -> Self {
        let mut evidence = Self::default();
        let mut bdf = None;
        for line in text.lines().filter_map(|line| Some(line.split_once("xnack: ")?.1)).map(str::trim) {
            if let Some(value) = line.strip_prefix("HSA_XNACK=") {
                evidence.requested = read_request(value);
            } else if let Some(value) = line.strip_prefix("now=") {
                evidence.was_changed = read_request(value) != evidence.requested;
            } else if let Some(number) = line.strip_prefix("BDFID:") {
                bdf = number.trim().parse().ok();
            } else if let Some((_, isa)) = line.split_once("amdgcn-amd-amdhsa--") {
                // A device that cannot replay has no `xnack` suffix at all.
                let architecture = isa.split(':').next().unwrap_or_default().to_owned();
                evidence.gpus.push(ReportedGpu { bdf, architecture, xnack: isa.contains(":xnack+") });
            }
        }
        evidence
    }

    /// Each GPU once. `rocminfo` lists the generic targets of a GPU too.
    pub fn distinct_gpus(&self) -> impl Iterator<Item = &ReportedGpu> {
        self.gpus.iter().filter(|gpu| !gpu.architecture.ends_with("-generic"))
    }

    /// The mode of the GPU at this PCI location; without one, of all GPUs of the architecture if they agree.
    pub fn mode(&self, architecture: &str, location: Option<&str>) -> Option<bool> {
        if self.was_changed {
            return None;
        }
        let bdf = location.and_then(parse_bdf);
        let candidates =
            self.gpus.iter().filter(|gpu| gpu.architecture == architecture && (bdf.is_none() || gpu.bdf == bdf));
        match itertools::Itertools::all_equal_value(&mut candidates.map(|gpu| gpu.xnack)) {
            Ok(xnack) => Some(xnack),
            Err(Some(_disagreeing)) => None,
            // Switching it off always works. Later families ignore the request or may.
            Err(None) => self.requested.filter(|&on| !on || Architecture::of(architecture).has_xnack),
        }
    }
}

fn read_request(value: &str) -> Option<bool> {
    matches!(value, "0" | "1").then(|| value == "1")
}

fn parse_bdf(location: &str) -> Option<u16> {
    let mut parts = location.rsplit([':', '.']).map(|part| u8::from_str_radix(part, 16).ok().map(u16::from));
    let (function, device, bus) = (parts.next()??, parts.next()??, parts.next()??);
    Some(bus << 8 | device << 3 | function)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusts_rocminfo_only_for_the_gpu_in_question() {
        let evidence = XnackEvidence::parse(
            "xnack: BDFID: 1280\nxnack: Name: amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-\n\
             xnack: BDFID: 9472\nxnack: Name: amdgcn-amd-amdhsa--gfx942:sramecc+:xnack+\n",
        );
        assert_eq!(evidence.mode("gfx942", Some("0000:05:00.0")), Some(false));
        assert_eq!(evidence.mode("gfx942", Some("25:00.0")), Some(true));
        assert_eq!(evidence.mode("gfx942", Some("0000:45:00.0")), None);
        assert_eq!(evidence.mode("gfx942", None), None);
    }

    #[test]
    fn a_request_counts_only_where_it_is_honoured() {
        let on = XnackEvidence::parse("xnack: HSA_XNACK=1\n");
        assert_eq!((on.mode("gfx90a", None), on.mode("gfx1100", None)), (Some(true), None));
        assert_eq!(XnackEvidence::parse("xnack: HSA_XNACK=0\n").mode("gfx1100", None), Some(false));
        assert_eq!(XnackEvidence::parse("").mode("gfx942", None), None);
    }
}
