//! How the XNACK mode is learnt. Neither GDB nor the architecture tells it.

use super::*;

questions! {
    /// Runs on GDB's machine, in the environment of the live process. Never valid for a core file.
    pub struct ProbeXnack {
        pub pid: u32,
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct XnackEvidence {
    /// `HSA_XNACK`, which a device honours only if it can.
    pub requested: Option<bool>,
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

impl Question for ProbeXnack {
    type Answer = XnackEvidence;

    /// Only the lines that matter come back, each behind a tag so that none reads as an MI record.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let environment = format!("/proc/{}/environ", self.pid);
        let script = format!(
            r#"exec 2>/dev/null; tool=$(command -v rocminfo || echo "${{ROCM_PATH:-/opt/rocm}}/bin/rocminfo"); {{ tr "\0" "\n" <{environment} | grep "^HSA_XNACK="; test -r {environment} && {{ cat {environment}; printf "%s\0" "$tool"; }} | timeout 20 xargs -0 -x env -i | grep -E "BDFID:|amdgcn-amd-amdhsa--"; }} | sed "s/^ */xnack: /""#
        );
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<XnackEvidence> {
        Ok(XnackEvidence::parse(&nth(replies, 0)?.text()))
    }

    fn scope(&self) -> Scope {
        Scope::Run
    }
}

impl XnackEvidence {
    fn parse(text: &str) -> Self {
        let mut evidence = Self::default();
        let mut bdf = None;
        for line in text.lines().filter_map(|line| line.strip_prefix("xnack: ")).map(str::trim) {
            if let Some(value) = line.strip_prefix("HSA_XNACK=") {
                evidence.requested =
                    [("0", false), ("1", true)].iter().find(|(text, _)| *text == value).map(|(_, on)| *on);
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

    /// The mode of the GPU at this PCI location; without one, of all GPUs of the architecture if they agree.
    pub fn mode(&self, architecture: &str, location: Option<&str>) -> Option<bool> {
        let bdf = location.and_then(parse_bdf);
        let candidates =
            self.gpus.iter().filter(|gpu| gpu.architecture == architecture && (bdf.is_none() || gpu.bdf == bdf));
        match itertools::Itertools::all_equal_value(&mut candidates.map(|gpu| gpu.xnack)) {
            Ok(xnack) => Some(xnack),
            Err(Some(_disagreeing)) => None,
            // Switching it off always works. Later families ignore the request or may.
            Err(None) => self.requested.filter(|&on| !on || architecture.starts_with("gfx9")),
        }
    }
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
