//! Jobs on clusters of network namespaces and on real NFS. They need root and packages, so they are ignored
//! unless `tests/cluster-suite` runs them.

mod chaos;
mod containers;
mod faults;
mod lab;
mod launchers;
mod nfs;
mod processes;
mod schedulers;
mod ssh;
