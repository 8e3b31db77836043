//! Jobs on clusters of network namespaces and on real NFS. They need root and packages, so they are ignored
//! unless `tests/cluster-suite` runs them.

mod faults;
mod lab;
mod nfs;
mod offline;
mod processes;
mod schedulers;
mod ssh;
