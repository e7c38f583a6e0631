//! NVRTC, NVIDIA's run-time compiler, version 11.2 or later. It needs no GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use libloading::Library;

use crate::opencl_c;
use crate::program::{Api, KernelProgram};
use crate::signature::{self, ArgumentType};

const LIBRARY_NAMES: [&str; 4] =
    ["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"];

static LIBRARY: LazyLock<Option<Library>> = LazyLock::new(|| {
    let toolkit = std::env::var_os("CUDA_PATH").filter(|path| !path.is_empty());
    let toolkit = PathBuf::from(toolkit.unwrap_or("/usr/local/cuda".into()));
    let directories = [PathBuf::new(), toolkit.join("lib64")];
    let mut paths =
        directories.iter().flat_map(|directory| LIBRARY_NAMES.map(|name| directory.join(name)));
    // SAFETY: loading NVRTC has no preconditions.
    paths.find_map(|path| unsafe { Library::new(path) }.ok())
});

fn get_library() -> Result<&'static Library> {
    LIBRARY.as_ref().context(
        "NVRTC is missing. Install the CUDA toolkit, or `pip install nvidia-cuda-nvrtc-cu12` and add its lib directory to LD_LIBRARY_PATH",
    )
}

/// Calls an NVRTC function, with the argument types of `nvrtc.h`. A nonzero status is an error.
macro_rules! call {
    ($name:literal $(, $argument:expr => $type:ty)*) => {{
        // SAFETY: the signature matches `nvrtc.h`, and callers pass buffers of the required size.
        let status = unsafe { get_library()?.get::<unsafe extern "C" fn($($type),*) -> c_int>($name)?($($argument),*) };
        if status == 0 { Ok(()) } else { Err(anyhow::anyhow!("{} failed with status {status}", $name)) }
    }};
}

pub struct CompiledKernel {
    /// A cubin, or NUL-terminated PTX.
    pub image: Vec<u8>,
    /// The kernel's mangled name.
    pub symbol: CString,
}

pub fn get_version() -> Result<String> {
    let (mut major, mut minor) = (0, 0);
    call!("nvrtcVersion", &mut major => *mut c_int, &mut minor => *mut c_int)?;
    Ok(format!("{major}.{minor}"))
}

/// `architecture` is a compute capability without its decimal point, such as 90.
pub fn compile(program: &KernelProgram, architecture: u32) -> Result<CompiledKernel> {
    compile_checked(program, None, architecture)
}

/// Also fails if `arguments` do not match the kernel's parameters.
pub fn compile_checked(
    program: &KernelProgram,
    arguments: Option<&[ArgumentType]>,
    architecture: u32,
) -> Result<CompiledKernel> {
    let mut program = match program.language {
        Api::OpenCl => opencl_c::translate_to_cuda(program)?,
        Api::Cuda => program.clone(),
    };
    if let Some(arguments) = arguments {
        signature::add_cuda_assertions(&mut program, arguments)?;
    }
    let (source, mut handle) = (CString::new(program.source.as_str())?, ptr::null_mut());
    call!("nvrtcCreateProgram", &mut handle => *mut *mut c_void, source.as_ptr() => *const c_char,
        ptr::null() => *const c_char, 0 => c_int, ptr::null() => *const c_void, ptr::null() => *const c_void)?;
    let compiled = compile_program(handle, &program, architecture);
    call!("nvrtcDestroyProgram", &mut handle => *mut *mut c_void)?;
    compiled
}

fn compile_program(
    handle: *mut c_void,
    program: &KernelProgram,
    architecture: u32,
) -> Result<CompiledKernel> {
    macro_rules! read_output {
        ($size:literal, $contents:literal) => {{
            let mut size = 0;
            call!($size, handle => *mut c_void, &mut size => *mut usize)?;
            let mut bytes = vec![0u8; size];
            call!($contents, handle => *mut c_void, bytes.as_mut_ptr() => *mut u8)?;
            bytes
        }};
    }

    // Prefer a cubin, since a driver rejects PTX from a newer NVRTC. For a GPU that is newer than
    // NVRTC, only PTX is possible.
    let supported = find_supported_architecture(architecture)?;
    let prefix = if supported == architecture { "sm" } else { "compute" };
    let base_options = [
        format!("--gpu-architecture={prefix}_{supported}"),
        "--device-as-default-execution-space".to_owned(),
    ];
    let options =
        base_options.iter().chain(&program.options).map(|option| CString::new(option.as_str()));
    let options: Vec<_> = options.collect::<Result<_, _>>()?;
    let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
    let (name, mut symbol) = (CString::new(program.kernel_name.as_str())?, ptr::null());
    call!("nvrtcAddNameExpression", handle => *mut c_void, name.as_ptr() => *const c_char)?;
    let status = call!("nvrtcCompileProgram", handle => *mut c_void, pointers.len() as c_int => c_int, pointers.as_ptr() => *const *const c_char);
    let log = read_output!("nvrtcGetProgramLogSize", "nvrtcGetProgramLog");
    ensure!(status.is_ok(), "{}", String::from_utf8_lossy(&log).trim_end_matches(['\0', '\n']));
    call!("nvrtcGetLoweredName", handle => *mut c_void, name.as_ptr() => *const c_char, &mut symbol => *mut *const c_char)?;
    let image = if supported == architecture {
        read_output!("nvrtcGetCUBINSize", "nvrtcGetCUBIN")
    } else {
        read_output!("nvrtcGetPTXSize", "nvrtcGetPTX")
    };
    // SAFETY: `symbol` is a C string that is valid until `handle` is destroyed.
    Ok(CompiledKernel { image, symbol: unsafe { CStr::from_ptr(symbol) }.to_owned() })
}

/// The newest architecture that NVRTC supports and that is not newer than `architecture`.
fn find_supported_architecture(architecture: u32) -> Result<u32> {
    let mut count = 0;
    call!("nvrtcGetNumSupportedArchs", &mut count => *mut c_int)?;
    let mut supported = vec![0; count as usize];
    call!("nvrtcGetSupportedArchs", supported.as_mut_ptr() => *mut u32)?;
    let nearest = supported.into_iter().filter(|&supported| supported <= architecture).max();
    nearest.with_context(|| {
        format!(
            "this NVRTC no longer supports compute capability {architecture}; install an older one"
        )
    })
}
