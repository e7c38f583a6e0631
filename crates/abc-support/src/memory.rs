//! The limits on the host memory that this process can use.

/// `ulimit -v`, in bytes.
pub fn get_address_space_limit() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `getrlimit` writes one `rlimit` to a valid pointer.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    limit.rlim_cur as usize
}

/// The minimum of the physical memory, the cgroup's limit and the address space limit, in bytes.
pub fn get_host_memory_limit() -> usize {
    // SAFETY: `sysconf` has no memory-safety preconditions.
    let physical_bytes =
        unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) };
    let cgroup_limit = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok();
    let cgroup_limit = cgroup_limit.and_then(|text| text.trim().parse().ok()).unwrap_or(usize::MAX);
    (physical_bytes as usize).min(cgroup_limit).min(get_address_space_limit())
}
