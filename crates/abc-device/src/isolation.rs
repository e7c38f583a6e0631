//! Memory with unmapped addresses on both sides, where a write beyond the guard zones faults.

use std::ffi::c_void;
use std::{io, mem, ptr};

use abc_support::memory::get_address_space_limit;
use anyhow::{Result, ensure};
use cudarc::driver::sys::{self, CUdevice, CUdeviceptr};

/// CUDA maps memory in multiples of this size, which is also a multiple of the host's page size.
pub(crate) const MAPPING_GRANULARITY: usize = 2 << 20;

/// The size of the unmapped range on each side of a mapping. It covers every 32-bit index into
/// 8-byte elements, unless `ulimit -v` limits the address space.
fn get_margin_size() -> usize {
    (get_address_space_limit() / 256).min(32 << 30).next_multiple_of(MAPPING_GRANULARITY)
}

pub(super) struct HostMapping {
    reservation: *mut c_void,
    reserved_size: usize,
    pub address: *mut c_void,
}

impl HostMapping {
    pub fn new(size: usize) -> Result<HostMapping> {
        let margin = get_margin_size();
        let (reserved_size, flags) = (size + 2 * margin, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: with a null address, `mmap` chooses an unused range.
        let reservation =
            unsafe { libc::mmap(ptr::null_mut(), reserved_size, libc::PROT_NONE, flags, -1, 0) };
        ensure!(reservation != libc::MAP_FAILED, io::Error::last_os_error());
        let address = reservation.wrapping_byte_add(margin);
        let mapping = HostMapping { reservation, reserved_size, address };
        // SAFETY: the range is inside the reservation.
        let status = unsafe { libc::mprotect(address, size, libc::PROT_READ | libc::PROT_WRITE) };
        ensure!(status == 0, io::Error::last_os_error());
        Ok(mapping)
    }
}

impl Drop for HostMapping {
    fn drop(&mut self) {
        // SAFETY: this is the reservation's only owner.
        unsafe { libc::munmap(self.reservation, self.reserved_size) };
    }
}

pub(super) struct CudaMapping {
    reservation: CUdeviceptr,
    reserved_size: usize,
    pub address: CUdeviceptr,
    size: usize,
}

impl CudaMapping {
    pub fn new(device: CUdevice, size: usize) -> Result<CudaMapping> {
        let margin = get_margin_size();
        let (reserved_size, mut reservation, mut handle) = (size + 2 * margin, 0, 0);
        let location = sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: device,
        };
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        // SAFETY: every pointer is to a local, zero is valid for each field of the properties, and
        // the mapped range is inside the reservation.
        unsafe {
            let type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            let properties = sys::CUmemAllocationProp { type_, location, ..mem::zeroed() };
            sys::cuMemAddressReserve(&mut reservation, reserved_size, MAPPING_GRANULARITY, 0, 0)
                .result()?;
            let address = reservation + margin as u64;
            let mapping = CudaMapping { reservation, reserved_size, address, size };
            sys::cuMemCreate(&mut handle, size, &properties, 0).result()?;
            let status = sys::cuMemMap(address, size, 0, handle, 0);
            // The memory stays allocated until it is unmapped.
            sys::cuMemRelease(handle).result()?;
            status.result()?;
            sys::cuMemSetAccess(address, size, &sys::CUmemAccessDesc { location, flags }, 1)
                .result()?;
            Ok(mapping)
        }
    }
}

impl Drop for CudaMapping {
    fn drop(&mut self) {
        // SAFETY: this is the only owner of the mapping and of the reservation.
        unsafe {
            sys::cuMemUnmap(self.address, self.size);
            sys::cuMemAddressFree(self.reservation, self.reserved_size);
        }
    }
}
