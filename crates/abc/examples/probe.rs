//! Times one library call on the inputs in the current directory, and prints the seconds.
//! `scripts/benchmark-interfaces` runs it.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use abc_conv::{DecodedImage, Filter, convolve};
use abc_kernel::{KernelTuner, Spec, tune_in_memory};
use abc_measure::{Core, median};
use anyhow::{Result, bail};

/// Returns the median seconds of as many calls as fit in half a second.
fn measure_seconds<T>(call: impl Fn() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    while times.iter().sum::<f64>() < 0.5 {
        let start = Instant::now();
        black_box(call()?);
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(median(&times))
}

fn main() -> Result<()> {
    let seconds = match std::env::args().nth(1).unwrap_or_default().as_str() {
        "convolution" => {
            let filter = Filter::read(Path::new("filter.txt"))?;
            let DecodedImage::U8(pixels) = DecodedImage::read(Path::new("in.pgm"))? else {
                bail!("in.pgm must have 8 bits per sample");
            };
            measure_seconds(|| convolve::<u8, u8>(pixels.image(), &filter, None))
        }
        "conversion" => {
            let graph_def = std::fs::read("graph.pb")?;
            measure_seconds(|| abc_graph::convert_graph_def(&graph_def, ""))
        }
        "tuning" => measure_seconds(|| {
            let spec = Spec::load(Path::new("scale.toml"))?;
            let tuner = KernelTuner {
                device: abc_device::select_device(None, spec.language())?,
                budget: Duration::from_secs(60),
                timeout: Duration::from_secs(10),
                strategy: Default::default(),
                seed: 0,
                jobs: Core::list_available(None)?.len(),
                clock: Default::default(),
                cancellation: Default::default(),
            };
            tune_in_memory(&spec, &tuner)
        }),
        _ => bail!("usage: probe convolution|conversion|tuning"),
    };
    println!("{}", seconds?);
    Ok(())
}
