//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{AutoSerialize, Deserialize, NpyFile, Order, WriterBuilder};
use strum::VariantArray;

use crate::{Array, Element};

/// The largest header of format 1.0, which is enough for any array of scalars.
const MAX_HEADER_SIZE: u64 = 10 + u16::MAX as u64;
const NOT_NPY_MESSAGE: &str = "not a .npy file: invalid header";

/// Returns the elements in row-major (C) order, whatever the file's order.
pub fn read(path: &Path) -> Result<Array> {
    read_with_shape(path).map(|(_, array)| array)
}

/// Like [`read`], but also returns the shape. Booleans are read as `uint8`.
pub fn read_with_shape(path: &Path) -> Result<(Vec<u64>, Array)> {
    let read = || {
        let (file, element) = open_file(path)?;
        let shape = file.shape().to_vec();
        let array = match bool::reader(&file.dtype()).is_ok() {
            true => Array::from_slice(
                &read_c_order_values::<bool>(file)?.into_iter().map(u8::from).collect::<Vec<_>>(),
            ),
            false => with_type!(element, T => Array::from_slice(&read_c_order_values::<T>(file)?)),
        };
        anyhow::Ok((shape, array))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The element type and the element count, from the header alone.
pub fn read_header(path: &Path) -> Result<(Element, usize)> {
    let (file, element) =
        open_file(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((element, file.len() as usize))
}

/// Parses the header, and checks every size that it declares against the file's size.
fn open_file(path: &Path) -> Result<(NpyFile<BufReader<File>>, Element)> {
    let mut file = File::open(path)?;
    let (file_size, mut prefix) = (file.metadata()?.len(), [0; 12]);
    file.read_exact(&mut prefix).context(NOT_NPY_MESSAGE)?;
    file.rewind()?;
    let header_size = match prefix {
        [0x93, .., 1, _, low, high, _, _] => 10 + u64::from(u16::from_le_bytes([low, high])),
        [0x93, .., a, b, c, d] => 12 + u64::from(u32::from_le_bytes([a, b, c, d])),
        _ => bail!("{NOT_NPY_MESSAGE}"),
    };
    ensure!(
        header_size <= file_size.min(MAX_HEADER_SIZE),
        "invalid .npy header size: {header_size} bytes, in a file of {file_size} bytes"
    );
    let mut header = vec![0; header_size as usize];
    file.read_exact(&mut header)?;
    file.rewind()?;
    check_shape_product(&String::from_utf8_lossy(&header))?;
    let file = NpyFile::new(BufReader::new(file)).context(NOT_NPY_MESSAGE)?;
    let matches_dtype = |element: &&Element| with_type!(**element, T => <T as Deserialize>::reader(&file.dtype()).is_ok());
    let is_boolean = bool::reader(&file.dtype()).is_ok();
    let element =
        Element::VARIANTS.iter().find(matches_dtype).or(is_boolean.then_some(&Element::Uint8));
    let element = *element.with_context(|| {
        format!(
            "unsupported dtype {}: expected an integer, float32 or float64",
            file.dtype().descr()
        )
    })?;
    let data_size = file
        .shape()
        .iter()
        .fold(element.size() as u64, |size, &length| size.saturating_mul(length));
    ensure!(
        data_size <= file_size - header_size,
        "truncated .npy file: the shape {:?} needs {data_size} bytes of data, found {}",
        file.shape(),
        file_size - header_size
    );
    Ok((file, element))
}

/// `npyz` multiplies the axis lengths while it parses the header, without checking for overflow.
fn check_shape_product(header: &str) -> Result<()> {
    let shape = header.split("shape").nth(1).and_then(|rest| rest.split([')', ']']).next());
    let product = shape
        .unwrap_or_default()
        .split(|character: char| !character.is_ascii_digit())
        .filter_map(|length| length.parse::<u64>().ok())
        .try_fold(1, |product: u64, length| product.checked_mul(length.max(1)));
    ensure!(product.is_some(), "invalid .npy shape: it has more than 2⁶⁴ elements");
    Ok(())
}

fn read_c_order_values<T: Deserialize + Copy>(file: NpyFile<BufReader<File>>) -> Result<Vec<T>> {
    let (order, shape, strides) = (file.order(), file.shape().to_vec(), file.strides().to_vec());
    let values: Vec<T> = file.into_vec().context("truncated .npy file")?;
    if order == Order::C {
        return Ok(values);
    }
    let to_file_offset = |index| {
        let add_axis = |(outer_index, offset), (length, stride): (&u64, &u64)| {
            (outer_index / length, offset + outer_index % length * stride)
        };
        shape.iter().zip(&strides).rev().fold((index, 0), add_axis).1 as usize
    };
    Ok((0..values.len() as u64).map(|index| values[to_file_offset(index)]).collect())
}

/// Returns the contents of a `.npy` file.
pub fn encode<T: AutoSerialize + Copy>(shape: &[u64], values: &[T]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(size_of_val(values) + 256);
    let options = npyz::WriteOptions::new().default_dtype().shape(shape);
    let mut writer = options.writer(&mut bytes).begin_nd()?;
    writer.extend(values.iter().copied())?;
    writer.finish()?;
    Ok(bytes)
}
