//! Reads and writes image files.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::Path;

use abc_array::npy;
use abc_support::files;
use anyhow::{Context, Result, bail, ensure};
use image::codecs::bmp::{BmpDecoder, BmpEncoder};
use image::codecs::png::PngEncoder;
use image::codecs::pnm::{GraymapHeader, PixmapHeader, PnmDecoder, PnmEncoder, SampleEncoding};
use image::{ColorType, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};

use crate::backend::Backend;
use crate::convolver::Convolver;
use crate::declared_size::{CORRUPT_IMAGE_MESSAGE, check_declared_size};
use crate::filter::Filter;
use crate::image::{Image, ImageShape, allocate_zeroed};
use crate::sample::{OutputSample, Sample};
use crate::tuning::TuningOptions;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::Display)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum OutputFormat {
    Bmp,
    Npy,
    Pgm,
    Png,
    Ppm,
}

pub enum DecodedImage {
    U8(PixelBuffer<u8>),
    U16(PixelBuffer<u16>),
}

pub struct PixelBuffer<I> {
    shape: ImageShape,
    /// One greyscale channel, or interleaved RGB.
    color_samples: Vec<I>,
    alpha: Option<Vec<I>>,
    /// A PGM or PPM file's maxval, which the decoder has scaled to `I::MAX_VALUE`.
    maxval: Option<u32>,
}

impl OutputFormat {
    /// A device or a FIFO, such as `/dev/stdout`, gets PNG unless its extension names another format.
    pub fn from_path(path: &Path) -> Result<OutputFormat> {
        let format = path.extension().and_then(|extension| extension.to_str()?.parse().ok());
        let format = format.or(files::is_special_file(path).then_some(OutputFormat::Png));
        format.with_context(|| {
            format!("the output {} must end in .png, .bmp, .pgm, .ppm or .npy", path.display())
        })
    }
}

impl DecodedImage {
    pub fn read(path: &Path) -> Result<DecodedImage> {
        let read = || {
            let mut reader =
                ImageReader::new(BufReader::new(File::open(path)?)).with_guessed_format()?;
            let format = reader.format().filter(|format| {
                [ImageFormat::Bmp, ImageFormat::Png, ImageFormat::Pnm].contains(format)
            });
            let format = format.context("not a BMP, PNG, PGM or PPM image")?;
            reader.no_limits();
            let decoder = reader.into_decoder()?;
            let ((width, height), color_type) = (decoder.dimensions(), decoder.color_type());
            let channels =
                if color_type.has_color() && !has_grayscale_palette(path, format)? { 3 } else { 1 };
            let shape = ImageShape::new(height as usize, width as usize, channels)?;
            check_declared_size(path, format, &decoder)?;
            let read_maxval = |file| {
                PnmDecoder::new(BufReader::new(file))
                    .map(|decoder| decoder.header().maximal_sample())
            };
            let maxval = if format == ImageFormat::Pnm {
                Some(read_maxval(File::open(path)?)?)
            } else {
                None
            };
            anyhow::Ok(match color_type.bytes_per_pixel() / color_type.channel_count() {
                1 => DecodedImage::U8(PixelBuffer::new(
                    decode_samples(decoder)?,
                    shape,
                    color_type,
                    maxval,
                )),
                _ => DecodedImage::U16(PixelBuffer::new(
                    decode_samples(decoder)?,
                    shape,
                    color_type,
                    maxval,
                )),
            })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Tunes first if `tuning` is set. Returns the back end that was used.
    pub fn convolve_to_file(
        &self,
        path: &Path,
        filter: &Filter,
        convolver: &mut Convolver,
        tuning: Option<&TuningOptions>,
    ) -> Result<Backend> {
        let format = OutputFormat::from_path(path)?;
        match self {
            DecodedImage::U8(pixels) => {
                pixels.convolve_to_file(path, format, filter, convolver, tuning)
            }
            DecodedImage::U16(_) if format == OutputFormat::Bmp => {
                bail!("a BMP cannot hold this image's 16-bit samples; write a PNG instead")
            }
            DecodedImage::U16(pixels) => {
                pixels.convolve_to_file(path, format, filter, convolver, tuning)
            }
        }
    }
}

fn decode_samples<I: Sample>(decoder: impl ImageDecoder) -> Result<Vec<I>> {
    let mut samples = allocate_zeroed(decoder.total_bytes() as usize / size_of::<I>());
    let bytes = bytemuck::cast_slice_mut(&mut samples);
    decoder.read_image(bytes).context(CORRUPT_IMAGE_MESSAGE)?;
    Ok(samples)
}

/// The decoder expands every palette to RGB, so this reads the palette itself.
fn has_grayscale_palette(path: &Path, format: ImageFormat) -> Result<bool> {
    let file = BufReader::new(File::open(path)?);
    let palette = match format {
        ImageFormat::Bmp => BmpDecoder::new(file)?.get_palette().map(<[_]>::concat),
        ImageFormat::Png => {
            let reader = png::Decoder::new(file).read_info()?;
            let png::Info { palette, color_type, .. } = reader.info();
            palette
                .as_deref()
                .filter(|_| *color_type == png::ColorType::Indexed)
                .map(<[u8]>::to_vec)
        }
        _ => None,
    };
    Ok(palette.is_some_and(|palette| {
        palette.as_chunks().0.iter().all(|[red, green, blue]| red == green && green == blue)
    }))
}

impl<I: Sample> PixelBuffer<I> {
    fn new(
        samples: Vec<I>,
        shape: ImageShape,
        color_type: ColorType,
        maxval: Option<u32>,
    ) -> PixelBuffer<I> {
        let stored_channel_count = usize::from(color_type.channel_count());
        if stored_channel_count == shape.channels {
            return PixelBuffer { shape, color_samples: samples, alpha: None, maxval };
        }
        let color_samples = samples
            .chunks_exact(stored_channel_count)
            .flat_map(|pixel| &pixel[..shape.channels])
            .copied()
            .collect();
        let alpha = color_type.has_alpha().then(|| {
            samples
                .chunks_exact(stored_channel_count)
                .map(|pixel| pixel[stored_channel_count - 1])
                .collect()
        });
        PixelBuffer { shape, color_samples, alpha, maxval }
    }

    pub fn image(&self) -> Image<'_, I> {
        Image { samples: &self.color_samples, shape: self.shape }
    }

    fn convolve_to_file(
        &self,
        path: &Path,
        format: OutputFormat,
        filter: &Filter,
        convolver: &mut Convolver,
        tuning: Option<&TuningOptions>,
    ) -> Result<Backend> {
        let ImageShape { height, width, channels } = self.shape;
        ensure!(
            format != OutputFormat::Pgm || channels == 1,
            "a PGM cannot hold this image's colours; write a PPM, PNG or BMP instead"
        );
        if format == OutputFormat::Npy {
            let unscaled = self.restore_original_range();
            let (sums, backend) = unscaled
                .as_ref()
                .unwrap_or(self)
                .convolve_samples::<f32>(filter, convolver, tuning)?;
            let shape = [height, width, channels].map(|length| length as u64);
            let bytes = npy::encode(&shape[..if channels == 1 { 2 } else { 3 }], &sums)?;
            return files::write_atomically(path, &bytes).map(|()| backend);
        }
        let (color_samples, backend) = self.convolve_samples::<I>(filter, convolver, tuning)?;
        files::write_atomically_with(path, |file| self.encode(color_samples, format, file))?;
        Ok(backend)
    }

    /// Undoes the decoder's scaling by maxval. `None` if the samples were not scaled.
    fn restore_original_range(&self) -> Option<PixelBuffer<I>> {
        let scale =
            self.maxval.filter(|&maxval| maxval != I::MAX_VALUE as u32)? as f32 / I::MAX_VALUE;
        let color_samples = self
            .color_samples
            .iter()
            .map(|&sample| I::from_sum(Into::<f32>::into(sample) * scale))
            .collect();
        Some(PixelBuffer { shape: self.shape, color_samples, alpha: None, maxval: None })
    }

    fn convolve_samples<O: OutputSample>(
        &self,
        filter: &Filter,
        convolver: &mut Convolver,
        tuning: Option<&TuningOptions>,
    ) -> Result<(Vec<O>, Backend)> {
        tuning.map(|tuning| convolver.tune::<I, O>(self.image(), filter, tuning)).transpose()?;
        let mut sums = allocate_zeroed(self.color_samples.len());
        let backend = convolver.convolve(self.image(), filter, &mut sums)?;
        Ok((sums, backend))
    }

    /// Writes `samples` with this image's alpha channel, if `format` supports one.
    fn encode(&self, mut samples: Vec<I>, format: OutputFormat, file: &mut File) -> Result<()> {
        let mut channels = self.shape.channels;
        let alpha =
            self.alpha.as_ref().filter(|_| matches!(format, OutputFormat::Png | OutputFormat::Bmp));
        if channels == 1
            && (format == OutputFormat::Ppm || (format == OutputFormat::Bmp && alpha.is_some()))
        {
            (samples, channels) = (samples.iter().flat_map(|&gray| [gray; 3]).collect(), 3);
        }
        if let Some(alpha) = alpha {
            let pixels = samples.chunks_exact(channels).zip(alpha);
            (samples, channels) = (
                pixels.flat_map(|(pixel, alpha)| pixel.iter().chain([alpha])).copied().collect(),
                channels + 1,
            );
        }
        use ColorType::*;
        let color_type = [[L8, La8, Rgb8, Rgba8], [L16, La16, Rgb16, Rgba16]][size_of::<I>() - 1]
            [channels - 1]
            .into();
        let (width, height, bytes) =
            (self.shape.width as u32, self.shape.height as u32, bytemuck::cast_slice(&samples));
        let (encoding, maxval, mut file) =
            (SampleEncoding::Binary, I::MAX_VALUE as u32, BufWriter::new(file));
        let header = match format {
            OutputFormat::Pgm => GraymapHeader { encoding, width, height, maxwhite: maxval }.into(),
            _ => PixmapHeader { encoding, width, height, maxval }.into(),
        };
        match format {
            OutputFormat::Png => {
                PngEncoder::new(&mut file).write_image(bytes, width, height, color_type)
            }
            OutputFormat::Bmp => {
                BmpEncoder::new(&mut file).write_image(bytes, width, height, color_type)
            }
            _ => PnmEncoder::new(&mut file)
                .with_header(header)
                .write_image(bytes, width, height, color_type),
        }?;
        Ok(file.flush()?)
    }
}
