//! Identifies the process at the other end of a Unix socket, across PID namespaces.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// A control message of type `SCM_CREDENTIALS`.
#[repr(C)]
struct ControlMessage {
    header: libc::cmsghdr,
    credentials: libc::ucred,
}

/// Makes the kernel attach the sender's credentials to each message that `socket` receives.
pub fn enable_sender_credentials(socket: &UnixStream) -> io::Result<()> {
    let is_enabled: libc::c_int = 1;
    let (value, length) = ((&raw const is_enabled).cast(), size_of::<libc::c_int>() as u32);
    // SAFETY: `value` points to `length` readable bytes.
    let status = unsafe {
        libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PASSCRED, value, length)
    };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Returns the PID of the next message's sender in this process's namespace, or `None` at the end
/// of the stream. The message is not consumed.
pub fn peek_sender_id(socket: &UnixStream) -> io::Result<Option<libc::pid_t>> {
    // SAFETY: both are C structs for which all zeros are valid.
    let (mut control, mut message): (ControlMessage, libc::msghdr) = unsafe { std::mem::zeroed() };
    let mut byte = 0u8;
    let mut buffer = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    message.msg_iov = &raw mut buffer;
    message.msg_iovlen = 1;
    message.msg_control = (&raw mut control).cast();
    message.msg_controllen = size_of::<ControlMessage>();
    // SAFETY: `message` points to live buffers of the stated sizes.
    match unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_PEEK) } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        _ => {
            let has_credentials = control.header.cmsg_type == libc::SCM_CREDENTIALS;
            Ok(has_credentials.then_some(control.credentials.pid))
        }
    }
}
