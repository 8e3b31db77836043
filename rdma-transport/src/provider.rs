//! Choosing among libfabric's providers, and what lull must know of the chosen one.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr::{NonNull, null, null_mut};
use std::{env, fmt, fs, io, iter};

use lull_transport::above_stdio;

use crate::libfabric::abi::{self, Functions};
use crate::libfabric::{self, text};

/// A provider that writes to sockets takes a whole eager message, with its prefix, in one call.
pub const STREAM_CELL: usize = (64 << 10) + 64;
/// The most that `ofi_rxm` sends over an adapter without a handshake of its own.
const ADAPTER_CELL: usize = 16 << 10;

/// The version of the interface that lull is written to. An older library is asked for its own.
const INTERFACE: u32 = abi::version(1, 18);

/// The providers that need no adapter, the best first.
const SOFTWARE: [&str; 6] = ["tcp", "net", "sockets", "udp", "shm", "sm2"];

/// Where the kernel lists the adapters that libfabric can drive.
const DEVICE_CLASSES: [&str; 2] = ["/sys/class/infiniband", "/sys/class/cxi"];

/// Whether this host has an adapter. It loads no library.
pub fn has_adapter() -> bool {
    let has_device = |class| fs::read_dir(class).is_ok_and(|mut devices| devices.next().is_some());
    above_stdio(|| DEVICE_CLASSES.into_iter().any(has_device))
}

/// Which provider to open.
#[derive(Clone, Default)]
pub struct Choice {
    /// Whether it must drive an adapter.
    pub needs_adapter: bool,
    /// This host's addresses to prefer, the best first. A provider without an adapter uses no other.
    pub addresses: Vec<IpAddr>,
    /// How many ranks the job has.
    pub ranks: usize,
    /// Whether to nap as if it had no wait object.
    pub naps: bool,
}

/// A provider on one adapter or interface.
#[derive(Clone)]
pub struct Provider {
    /// Such as `verbs;ofi_rxm`.
    pub name: String,
    domain: String,
    library: u32,
    address: Option<IpAddr>,
    pub(crate) mr_mode: i32,
    pub(crate) key_size: usize,
    pub(crate) longest_access: usize,
    orders_sends_after_writes: bool,
    pub(crate) has_wait_object: bool,
}

impl Provider {
    fn core(&self) -> &str {
        self.name.split(';').next().unwrap_or_default()
    }

    /// Nothing for one that drives an adapter, which is better than any number.
    fn software_rank(&self) -> Option<usize> {
        SOFTWARE.iter().position(|&name| name == self.core())
    }

    /// Whether an adapter carries out what is posted, with no further call at either end.
    #[inline]
    pub(crate) fn is_hardware(&self) -> bool {
        self.software_rank().is_none()
    }

    /// Whether a pair's operations all go through one connection, on which nothing is sent again by a timer of its own.
    pub(crate) fn is_connected(&self) -> bool {
        ["tcp", "net", "verbs"].contains(&self.core()) && !self.name.contains("ofi_rxd")
    }

    /// Whether a message that follows a write finds its bytes in place.
    pub(crate) fn keeps_writes_ahead(&self) -> bool {
        self.is_connected() && self.orders_sends_after_writes
    }

    pub(crate) fn cell_size(&self) -> usize {
        if self.is_connected() && !self.is_hardware() { STREAM_CELL } else { ADAPTER_CELL }
    }

    /// # Safety
    /// It comes from `fi_getinfo`.
    unsafe fn of(info: NonNull<abi::Info>, library: u32) -> Self {
        // SAFETY: the library has filled in all of it.
        unsafe {
            let info = info.as_ref();
            let (domain, is_socket) = (&*info.domain_attr, abi::SOCKADDR_FORMATS.contains(&info.addr_format));
            let address = (is_socket && !info.src_addr.is_null())
                .then(|| std::slice::from_raw_parts(info.src_addr.cast(), info.src_addrlen));
            Self {
                name: text((*info.fabric_attr).prov_name),
                domain: text(domain.name),
                library,
                address: address.and_then(ip_of),
                mr_mode: domain.mr_mode,
                key_size: domain.mr_key_size,
                longest_access: (*info.ep_attr).max_msg_size.min(1 << 30),
                orders_sends_after_writes: (*info.tx_attr).msg_order & abi::ORDER_SAW != 0,
                has_wait_object: false,
            }
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, domain, library, .. } = self;
        write!(f, "libfabric {}.{}, provider {name} on {domain}", library >> 16, library & 0xffff)?;
        f.write_str(if self.has_wait_object {
            ""
        } else {
            ", which has no wait object, so waiting ranks nap"
        })
    }
}

fn ip_of(sockaddr: &[u8]) -> Option<IpAddr> {
    match u16::from_ne_bytes(*sockaddr.first_chunk()?).into() {
        libc::AF_INET => Some(Ipv4Addr::from(*sockaddr.get(4..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => Some(Ipv6Addr::from(*sockaddr.get(8..)?.first_chunk::<16>()?).into()),
        _ => None,
    }
}

/// A list of `fi_info`.
pub struct Infos(&'static Functions, *mut abi::Info);

impl Drop for Infos {
    fn drop(&mut self) {
        // SAFETY: the library has allocated it, or it is null.
        unsafe { (self.0.freeinfo)(self.1) };
    }
}

impl Infos {
    /// The providers that can do what lull needs, under the modes that it supports.
    pub fn query(library: &'static Functions) -> io::Result<Self> {
        // SAFETY: the hints come zeroed and with all their parts, and the call stores a list only if it succeeds.
        unsafe {
            let (hints, mut found) = (Self(library, (library.dupinfo)(null())), Self(library, null_mut()));
            let wanted = hints.1.as_mut().ok_or(io::ErrorKind::OutOfMemory)?;
            wanted.caps = abi::MSG | abi::RMA;
            wanted.mode = abi::CONTEXT | abi::CONTEXT2;
            (*wanted.ep_attr).kind = abi::EP_RDM;
            let domain = &mut *wanted.domain_attr;
            (domain.threading, domain.data_progress) = (abi::THREAD_DOMAIN, abi::PROGRESS_MANUAL);
            domain.resource_mgmt = abi::RM_ENABLED;
            domain.mr_mode =
                abi::MR_LOCAL | abi::MR_VIRT_ADDR | abi::MR_ALLOCATED | abi::MR_PROV_KEY | abi::MR_ENDPOINT;
            // Cells are numbered, so order only saves a copy.
            (*wanted.tx_attr).msg_order = abi::ORDER_SAS;
            (*wanted.rx_attr).msg_order = abi::ORDER_SAS;
            let version = INTERFACE.min((library.version)());
            match (library.getinfo)(version, null(), null(), 0, hints.1, &raw mut found.1) {
                code if code == -libc::ENODATA => Ok(found),
                code => libfabric::check("fi_getinfo", code).map(|()| found),
            }
        }
    }

    /// The best entry, which lives as long as the list.
    pub fn choose(&self, choice: &Choice) -> io::Result<(NonNull<abi::Info>, Provider)> {
        // SAFETY: the entries are the library's, and the list is alive.
        let mut all: Vec<_> = unsafe {
            let entries = iter::successors(NonNull::new(self.1), |info| NonNull::new(info.as_ref().next));
            entries.map(|info| (info, Provider::of(info, (self.0.version)()))).collect()
        };
        let index = best(all.iter().map(|(_, provider)| provider), choice);
        index.map(|index| all.swap_remove(index)).ok_or_else(|| none_fits(choice))
    }
}

/// Adapters come in the library's order. Among the rest, one that needs no layer on top is the quicker.
fn best<'a>(all: impl Iterator<Item = &'a Provider> + Clone, choice: &Choice) -> Option<usize> {
    let place = |provider: &Provider| choice.addresses.iter().position(|&ip| Some(ip) == provider.address);
    let fitting = all.enumerate().filter(|(_, provider)| {
        provider.key_size <= size_of::<u64>()
            && (provider.is_hardware() || !choice.needs_adapter && place(provider).is_some())
    });
    let merit =
        |provider: &Provider| provider.software_rank().map(|rank| (rank, provider.name.contains(';')));
    let (_, first) = fitting.clone().min_by_key(|(_, provider)| merit(provider))?;
    let of_that_name = fitting.filter(|(_, provider)| provider.name == first.name);
    of_that_name.min_by_key(|(_, provider)| place(provider).unwrap_or(usize::MAX)).map(|(index, _)| index)
}

fn none_fits(choice: &Choice) -> io::Error {
    let wanted = if choice.needs_adapter { "provider for an adapter" } else { "provider" };
    let filter =
        env::var("FI_PROVIDER").map(|name| format!(" within FI_PROVIDER={name}")).unwrap_or_default();
    let cause = format!(
        "libfabric has no {wanted}{filter} that gives reliable messages and remote access here; \
         `fi_info -t FI_EP_RDM` lists those that it has"
    );
    io::Error::new(io::ErrorKind::Unsupported, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn provider(name: &str, address: &str) -> Provider {
        Provider {
            name: name.into(),
            domain: String::new(),
            library: 0,
            address: address.parse().ok(),
            mr_mode: 0,
            key_size: 8,
            longest_access: 0,
            orders_sends_after_writes: true,
            has_wait_object: true,
        }
    }

    #[test]
    fn an_adapter_comes_first_and_software_keeps_to_the_given_addresses() {
        let all = [
            provider("tcp;ofi_rxm", "10.0.0.1"),
            provider("sockets", "10.0.0.1"),
            provider("tcp", "172.17.0.1"),
            provider("tcp", "10.0.0.1"),
            provider("verbs;ofi_rxm", "10.1.0.1"),
            provider("verbs;ofi_rxm", "10.2.0.1"),
            provider("verbs;ofi_rxd", ""),
        ];
        let on = |ip: &str| Choice { addresses: vec![ip.parse().unwrap()], ..Choice::default() };
        assert_eq!(best(all.iter(), &on("10.0.0.1")), Some(4));
        assert_eq!(best(all.iter(), &on("10.2.0.1")), Some(5));
        assert_eq!(best(all[..4].iter(), &on("10.0.0.1")), Some(3));
        assert_eq!(best(all[..4].iter(), &on("127.0.0.1")), None);
        assert_eq!(best(all[..4].iter(), &Choice { needs_adapter: true, ..on("10.0.0.1") }), None);
    }
}
