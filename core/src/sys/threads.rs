//! The sets of threads that have critical sections.

lull_critical_section::threads! {
    /// The program's threads, for what lull's own never touch.
    pub ProgramThreads
}

lull_critical_section::threads! {
    /// The program's threads and lull's own. Their one critical section is the progress engine's.
    pub AllThreads
}
