//! What the processor does with a long copy into lines that another core has read.

#![forbid(unsafe_code)]

use std::sync::LazyLock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LongCopy {
    /// It fetches each line first, and between chiplets that takes as long as from memory: AMD's, before Zen 5.
    FetchesAcrossChiplets,
    /// It takes whole lines over without their contents, which no prefetching or streaming beats: Zen 5 and later.
    Overwrites,
    Unknown,
}

/// A virtual machine takes microseconds to answer.
pub static LONG_COPY: LazyLock<LongCopy> = LazyLock::new(ask);

#[cfg(target_arch = "x86_64")]
fn ask() -> LongCopy {
    use std::arch::x86_64::__cpuid;
    const ZEN_5: u32 = 0x1a;
    // The vendor's name is "AuthenticAMD".
    if __cpuid(0).ecx.to_le_bytes() != *b"cAMD" {
        return LongCopy::Unknown;
    }
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    if family >= ZEN_5 { LongCopy::Overwrites } else { LongCopy::FetchesAcrossChiplets }
}

#[cfg(not(target_arch = "x86_64"))]
fn ask() -> LongCopy {
    LongCopy::Unknown
}
