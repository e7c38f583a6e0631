//! `stdio`: reads and writes a stream's buffer inline, for single bytes and short blocks.
//!
//! `getc` and `putc` must lock their stream, so glibc's headers inline only the `_unlocked` forms.
//! While `__libc_single_threaded` is set, the lock has no effect: there is no other thread, and the
//! lock is recursive. The inline code then does what the library does when the buffer has enough
//! bytes or space: it moves the bytes and advances the pointer. In every other case it makes the
//! call, so refills, flushes, errors and `errno` are the library's.
//!
//! The offsets in `FILE` are part of glibc's ABI. An unbuffered or line-buffered stream has no
//! space between its write pointers, so it always reaches the library.

use super::copy::{self, MAX_SHORT_BYTES};
use super::fast_path::{FastPath, THREADING_CLEANUP};
use super::glibc::{self, CType};
use crate::analysis::Analyses;
use crate::idioms::matcher::{MatchResult, Matcher, Mismatch, Require, Transformation};
use crate::ir::IntPredicate::*;
use crate::ir::{Call, Module, Opcode, Value};

pub const TRANSFORMATION: Transformation =
    Transformation { matcher: Matcher::Call(match_call), cleanup: THREADING_CLEANUP };

/// glibc has this `char` since version 2.32.
const SINGLE_THREADED_SYMBOL: &str = "__libc_single_threaded";

/// The offsets of `_flags`, `_IO_buf_base` and `_mode`.
const FLAGS_OFFSET: u64 = 0;
const BUFFER_OFFSET: u64 = 56;
const ORIENTATION_OFFSET: u64 = 192;
/// `_IO_read_ptr` and `_IO_read_end`.
const GET_AREA: Area = Area { next_offset: 8, end_offset: 16 };
/// `_IO_write_ptr` and `_IO_write_end`.
const PUT_AREA: Area = Area { next_offset: 40, end_offset: 48 };

/// Bits of `_flags`.
const END_OF_FILE_FLAG: u64 = 0x10;
const ERROR_FLAG: u64 = 0x20;
const LINE_BUFFERED_FLAG: u64 = 0x200;

/// The offsets in `FILE` of the pointers that delimit the unread or unwritten part of the buffer.
#[derive(Clone, Copy)]
struct Area {
    next_offset: u64,
    end_offset: u64,
}

#[derive(Clone, Copy)]
enum Operation {
    GetByte,
    PutByte,
    ReadBlock,
    WriteBlock,
    TestFlag(u64),
}

fn match_call(analyses: &Analyses, call: Call, _parameter: u32) -> MatchResult<'_> {
    use CType::*;
    use Operation::*;
    let name = glibc::get_callee_name(call)?;
    let (operation, result, parameters, standard_stream): (_, _, &[CType], _) = match name {
        "getc" | "fgetc" => (GetByte, Int, &[Pointer], None),
        "getchar" => (GetByte, Int, &[], Some("stdin")),
        "putc" | "fputc" => (PutByte, Int, &[Int, Pointer], None),
        "putchar" => (PutByte, Int, &[Int], Some("stdout")),
        "fread" => (ReadBlock, Size, &[Pointer, Size, Size, Pointer], None),
        "fwrite" => (WriteBlock, Size, &[Pointer, Size, Size, Pointer], None),
        "feof" => (TestFlag(END_OF_FILE_FLAG), Int, &[Pointer], None),
        "ferror" => (TestFlag(ERROR_FLAG), Int, &[Pointer], None),
        _ => return Err(Mismatch::Unrelated),
    };
    glibc::check_call(call, result, parameters)?;
    let module = analyses.function.module();
    standard_stream
        .into_iter()
        .chain([SINGLE_THREADED_SYMBOL])
        .all(|symbol| !module.defines_symbol(symbol))
        .or_reject("the program defines `stdin`, `stdout` or `__libc_single_threaded` itself")?;
    if matches!(operation, ReadBlock | WriteBlock) {
        let is_long = |factor: i64| factor as u64 > MAX_SHORT_BYTES;
        (![1, 2].iter().any(|&index| call.0.operand(index).as_integer().is_some_and(is_long)))
            .or_unrelated()?;
    }
    Ok(Box::new(move || {
        let stream = Stream::new(call, name, standard_stream);
        match operation {
            GetByte => stream.get_byte(),
            PutByte => stream.put_byte(call.0.operand(0)),
            ReadBlock => stream.read_block(call),
            WriteBlock => stream.write_block(call),
            TestFlag(flag) => stream.test_flag(flag),
        }
    }))
}

/// A fast path on which `file` is a glibc `FILE` that no other thread can access.
struct Stream {
    path: FastPath,
    module: Module,
    file: Value,
}

impl Stream {
    fn new(call: Call, name: &str, standard_stream: Option<&str>) -> Stream {
        let module = call.0.block().function().module();
        let path = FastPath::new(call);
        let flag = module.declare_weak_symbol(SINGLE_THREADED_SYMBOL);
        path.require(glibc::build_origin_check(&path, name));
        path.require(path.compare_with(LLVMIntNE, flag, 0));
        path.require(path.compare_with(LLVMIntNE, path.load_character(flag), 0));
        let file = match standard_stream {
            Some(symbol) => path.build_load(module.pointer_type(), module.declare_symbol(symbol)),
            None => call.arguments().last().expect("the last argument is the stream"),
        };
        // LLVM takes the result of `fopen` for private memory, but `exit` and `fflush` read it.
        let file = path.build_opaque_copy(file, false);
        Stream { path, module, file }
    }

    fn get_byte(&self) {
        let next = self.consume_byte(GET_AREA);
        self.path.finish(Some(self.path.load_character(next)));
    }

    fn put_byte(&self, character: Value) {
        let path = &self.path;
        let byte = path.build_unsigned_cast(character, path.integer_type(8));
        path.build_store(byte, self.consume_byte(PUT_AREA));
        path.finish(Some(path.build_unsigned_cast(byte, character.ty())));
    }

    fn read_block(&self, call: Call) {
        let length = self.require_short_length(call);
        // Without a buffer, the get area holds bytes from `ungetc`, which `fread` treats differently.
        self.path.require(self.path.compare_with(LLVMIntNE, self.load_pointer(BUFFER_OFFSET), 0));
        let next = self.consume_block(GET_AREA, length);
        self.finish_block(call, [call.0.operand(0), next], length);
    }

    fn write_block(&self, call: Call) {
        let path = &self.path;
        let length = self.require_short_length(call);
        // `fwrite` fails on a wide stream, and orients a new one. After a late `setvbuf`, a
        // line-buffered stream can have a put area.
        let orientation = self.load_integer(ORIENTATION_OFFSET);
        path.require(path.compare_with(LLVMIntSLT, orientation, 0));
        path.require(path.compare_with(LLVMIntEQ, self.load_flag(LINE_BUFFERED_FLAG), 0));
        let next = self.consume_block(PUT_AREA, length);
        self.finish_block(call, [next, call.0.operand(0)], length);
    }

    fn test_flag(&self, flag: u64) {
        let is_set = self.path.compare_with(LLVMIntNE, self.load_flag(flag), 0);
        self.path.finish(Some(self.path.build_unsigned_cast(is_set, self.path.integer_type(32))));
    }

    /// Returns the length of the block in bytes, and makes the call unless it is 1 to 64.
    fn require_short_length(&self, call: Call) -> Value {
        let path = &self.path;
        let length = path.build_mul(call.0.operand(1), call.0.operand(2));
        let last_index = path.build_sub(length, length.ty().constant(1));
        path.require(path.compare_with(LLVMIntULT, last_index, MAX_SHORT_BYTES));
        length
    }

    /// Advances `area` by one byte and returns its address, or makes the call if `area` is empty.
    fn consume_byte(&self, area: Area) -> Value {
        let path = &self.path;
        let [next, end] = [area.next_offset, area.end_offset].map(|it| self.load_pointer(it));
        path.require(path.build_compare(LLVMIntULT, next, end));
        path.build_store(path.add_offset(next, 1), path.add_offset(self.file, area.next_offset));
        next
    }

    /// Like [`Stream::consume_byte`], for `length` bytes.
    fn consume_block(&self, area: Area, length: Value) -> Value {
        let path = &self.path;
        let [next, end] = [area.next_offset, area.end_offset].map(|it| self.load_pointer(it));
        let [start, end] =
            [next, end].map(|pointer| path.build_cast(Opcode::LLVMPtrToInt, pointer, length.ty()));
        path.require(path.build_compare(LLVMIntSLE, length, path.build_sub(end, start)));
        let field = path.add_offset(self.file, area.next_offset);
        path.build_store(path.build_byte_offset(next, length), field);
        next
    }

    /// Copies the block, and finishes with the call's element count.
    fn finish_block(&self, call: Call, [destination, source]: [Value; 2], length: Value) {
        let path = &self.path;
        let types = [destination.ty(), source.ty(), length.ty()];
        let arguments = [destination, source, length, path.integer_type(1).constant(0)];
        let intrinsic = Call(path.build_intrinsic("llvm.memcpy", &types, &arguments));
        path.finish(Some(call.0.operand(2)));
        if !length.is_constant() {
            copy::inline_short_lengths(intrinsic, 2);
        }
    }

    fn load_pointer(&self, offset: u64) -> Value {
        self.path.build_load(self.module.pointer_type(), self.path.add_offset(self.file, offset))
    }

    fn load_integer(&self, offset: u64) -> Value {
        self.path.build_load(self.path.integer_type(32), self.path.add_offset(self.file, offset))
    }

    fn load_flag(&self, flag: u64) -> Value {
        let flags = self.load_integer(FLAGS_OFFSET);
        self.path.build_and(flags, flags.ty().constant(flag))
    }
}
