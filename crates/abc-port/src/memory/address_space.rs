//! The interface that live processes and snapshots share.

use anyhow::Result;

use super::symbols::SymbolTable;

/// The readable address space of a program.
pub trait Memory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()>;

    fn symbols(&self) -> &SymbolTable;

    fn read_bytes(&self, address: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    fn read_u64(&self, address: u64) -> Result<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }
}

/// Decodes a little-endian signed integer of up to 16 bytes.
pub fn decode_integer(bytes: &[u8]) -> i128 {
    let mut padded = [0; 16];
    padded[16 - bytes.len()..].copy_from_slice(bytes);
    i128::from_le_bytes(padded) >> (128 - 8 * bytes.len().max(1))
}

/// An address space for tests, with `bytes` at address 0 and no symbols.
#[cfg(test)]
pub struct BufferMemory {
    bytes: Vec<u8>,
    symbols: SymbolTable,
}

#[cfg(test)]
impl BufferMemory {
    pub fn from_i32s(values: &[i32]) -> Self {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        BufferMemory { bytes, symbols: SymbolTable::default() }
    }
}

#[cfg(test)]
impl Memory for BufferMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.bytes[address as usize..][..buffer.len()]);
        Ok(())
    }

    fn symbols(&self) -> &SymbolTable {
        &self.symbols
    }
}
