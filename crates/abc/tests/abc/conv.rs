//! `abc conv` and its file formats. `abc-conv` tests the arithmetic.

use abc_array::{Array, npy};
use image::codecs::bmp::BmpEncoder;
use image::{DynamicImage, ExtendedColorType, GrayImage, ImageBuffer, Luma, RgbImage, RgbaImage};

use crate::support::*;

/// The filter in `f.txt` computes 1.5 × left + 0.5 × centre − right.
fn create_filter_sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("f.txt", "3\n0 0 0\n1.5 0.5 -1\n0 0 0\n");
    sandbox
}

const GRAY_SAMPLES: [u8; 4] = [1, 200, 5, 0];
const SUMS: [f32; 4] = [-199.5, 96.5, 302.5, 7.5];

fn build_arguments<'a>(image: &'a str, out: &'a str) -> [&'a str; 6] {
    ["conv", image, "--filter", "f.txt", "-o", out]
}

fn convolve_and_decode(sandbox: &Sandbox, image: &str, out: &str) -> DynamicImage {
    assert!(
        read_stdout(&mut sandbox.abc(&build_arguments(image, out)))
            .starts_with(&format!("Wrote {out}"))
    );
    image::open(sandbox.path(out)).unwrap()
}

#[track_caller]
fn assert_sums(sandbox: &Sandbox, image: &str, shape: &[u64], sums: &[f32]) {
    run_successfully(&mut sandbox.abc(&build_arguments(image, "out.npy")));
    assert_eq!(sandbox.read("out.npy"), npy::encode(shape, sums).unwrap(), "{image}");
}

#[test]
fn grayscale_images_work_in_every_format() {
    let sandbox = create_filter_sandbox();
    sandbox.write("text.pgm", "P2\r\n# a comment\r\n4 1\r\n255\r\n1 200 5 0\r\n");
    assert_sums(&sandbox, "text.pgm", &[1, 4], &SUMS);
    for maxval in [200, 1023] {
        sandbox.write("odd.pgm", format!("P2 4 1 {maxval} 1 200 5 0\n"));
        assert_sums(&sandbox, "odd.pgm", &[1, 4], &SUMS);
    }
    for extension in ["png", "BMP", "pgm"] {
        let name = format!("in.{extension}");
        GrayImage::from_raw(4, 1, GRAY_SAMPLES.into()).unwrap().save(sandbox.path(&name)).unwrap();
        assert_sums(&sandbox, &name, &[1, 4], &SUMS);
        assert_eq!(
            convolve_and_decode(&sandbox, &name, &format!("out.{extension}"))
                .into_luma8()
                .into_raw(),
            [0, 96, 255, 8]
        );
    }
    assert!(sandbox.read("out.pgm").starts_with(b"P5"));
    sandbox.run_shell("cp in.png misnamed.bmp");
    assert_sums(&sandbox, "misnamed.bmp", &[1, 4], &SUMS);
}

#[test]
fn an_image_with_a_gray_palette_is_grayscale() {
    let sandbox = create_filter_sandbox();
    for unused in [[9, 9, 9], [9, 9, 0]] {
        let palette: Vec<_> = GRAY_SAMPLES.iter().map(|&gray| [gray; 3]).chain([unused]).collect();
        let (mut bmp, mut png) = (Vec::new(), Vec::new());
        BmpEncoder::new(&mut bmp)
            .encode_with_palette(&[0, 1, 2, 3], 4, 1, ExtendedColorType::L8, Some(&palette))
            .unwrap();
        let mut encoder = png::Encoder::new(&mut png, 4, 1);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette.concat());
        encoder.write_header().unwrap().write_image_data(&[0, 1, 2, 3]).unwrap();
        for bytes in [bmp, png] {
            sandbox.write("in", bytes);
            if unused[2] == 9 {
                assert_sums(&sandbox, "in", &[1, 4], &SUMS);
            } else {
                assert_sums(&sandbox, "in", &[1, 4, 3], &SUMS.map(|sum| [sum; 3]).concat());
            }
        }
    }
}

#[test]
fn channel_order_and_alpha_are_preserved() {
    let sandbox = create_filter_sandbox();
    RgbImage::from_raw(1, 2, vec![2, 4, 6, 8, 10, 12])
        .unwrap()
        .save(sandbox.path("in.bmp"))
        .unwrap();
    RgbaImage::from_raw(1, 2, vec![2, 4, 6, 99, 8, 10, 12, 77])
        .unwrap()
        .save(sandbox.path("in.png"))
        .unwrap();
    for name in ["in.bmp", "in.png"] {
        assert_sums(&sandbox, name, &[2, 1, 3], &[1., 2., 3., 4., 5., 6.]);
        assert_eq!(convolve_and_decode(&sandbox, name, "out.ppm").into_bytes(), [1, 2, 3, 4, 5, 6]);
    }
    for out in ["out.png", "out.bmp"] {
        assert_eq!(
            convolve_and_decode(&sandbox, "in.png", out).into_bytes(),
            [1, 2, 3, 99, 4, 5, 6, 77]
        );
    }
}

#[test]
fn sixteen_bit_depth_is_preserved() {
    let sandbox = create_filter_sandbox();
    ImageBuffer::<Luma<u16>, _>::from_raw(2, 1, vec![60_000, 1000])
        .unwrap()
        .save(sandbox.path("in.png"))
        .unwrap();
    assert_sums(&sandbox, "in.png", &[1, 2], &[29_000., 90_500.]);
    for out in ["out.png", "out.pgm"] {
        assert_eq!(
            convolve_and_decode(&sandbox, "in.png", out).into_luma16().into_raw(),
            [29_000, 65_535]
        );
    }
}

#[test]
fn invalid_input_is_rejected_without_modifying_the_output() {
    let sandbox = create_filter_sandbox();
    RgbImage::new(30, 30).save(sandbox.path("in.bmp")).unwrap();
    sandbox.write("truncated.bmp", &sandbox.read("in.bmp")[..999]);
    sandbox.write("huge.pgm", "P5 99999 99999 255 x");
    sandbox.write("out.png", "user data");
    for (image, out, phrase) in [
        ("truncated.bmp", "out.png", "truncated or corrupt"),
        ("huge.pgm", "out.png", "limit"),
        ("f.txt", "out.png", "not a BMP, PNG"),
        ("missing.png", "out.png", "missing.png"),
        ("in.bmp", "out.jpg", ".npy"),
        ("in.bmp", "out.pgm", "colours"),
        ("in.bmp", "./in.bmp", "overwritten"),
    ] {
        assert_fails_with(&mut sandbox.abc(&build_arguments(image, out)), &[phrase]);
    }
    sandbox.write("f.txt", "1 2 3\n4 5\n");
    assert_fails_with(
        &mut sandbox.abc(&build_arguments("in.bmp", "out.png")),
        &["f.txt", "line 2"],
    );
    assert_eq!(sandbox.read("out.png"), b"user data");
}

/// Files that declare 32000×32000 greyscale pixels, but contain only a few.
fn create_truncated_images() -> [(&'static str, Vec<u8>); 5] {
    let create_png = |data_size: usize| {
        let mut bytes = Vec::new();
        let mut writer = png::Encoder::new(&mut bytes, 32_000, 32_000).write_header().unwrap();
        // A zlib header, then stored blocks of 65,535 zeros.
        let block = [&[0, 255, 255, 0, 0][..], &[0; 65_535]].concat();
        let data = [&[0x78, 1][..], &block.repeat(32)].concat();
        writer.write_chunk(png::chunk::IDAT, &data[..data_size]).unwrap();
        drop(writer);
        bytes
    };
    let create_bmp = |compression: u8| {
        let mut bytes = Vec::new();
        BmpEncoder::new(&mut bytes).encode(&[1; 4], 4, 1, ExtendedColorType::L8).unwrap();
        bytes[18..26].copy_from_slice(&32_000u32.to_le_bytes().repeat(2));
        bytes[30] = compression;
        bytes
    };
    [
        ("short.png", create_png(100)),
        ("long.png", create_png(2_000_000)),
        ("plain.bmp", create_bmp(0)),
        ("rle.bmp", create_bmp(1)),
        ("binary.pgm", b"P5 32000 32000 255 x".to_vec()),
    ]
}

#[test]
fn a_truncated_image_is_rejected_before_its_pixels_are_allocated() {
    let sandbox = create_filter_sandbox();
    for (name, bytes) in create_truncated_images() {
        sandbox.write(name, bytes);
        let script = format!("ulimit -v 800000; abc conv {name} --filter f.txt -o out.png");
        assert_fails_with(&mut sandbox.shell(&script), &["do not contain the 32000×32000 pixels"]);
    }
}

#[test]
fn a_large_image_in_a_small_file_is_accepted() {
    let sandbox = Sandbox::new();
    let mut bmp = Vec::new();
    BmpEncoder::new(&mut bmp).encode(&[9, 0, 0, 1], 4, 1, ExtendedColorType::L8).unwrap();
    bmp[18..26].copy_from_slice(&2400u32.to_le_bytes().repeat(2));
    // With RLE compression, those four bytes are a run of nine zeros and the end marker.
    bmp[30] = 1;
    sandbox.write("rle.bmp", bmp);
    RgbaImage::new(2100, 2100).save(sandbox.path("blank.png")).unwrap();
    for name in ["rle.bmp", "blank.png"] {
        abc_conv::DecodedImage::read(&sandbox.path(name)).unwrap();
    }
}

#[test]
fn symlinks_and_fifos_are_written_through_and_user_files_are_not_overwritten() {
    let sandbox = create_filter_sandbox();
    sandbox.write("in.pgm", "P2 4 1 255 1 200 5 0\n");
    sandbox.write("abc-conv.svg", "<svg>user text</svg>");
    sandbox.run_shell(
        "ln -s target.npy link.npy; mkfifo pipe; cat pipe >piped.png &
        for out in link.npy pipe; do abc conv in.pgm --filter f.txt -o $out; done; wait
        test -L link.npy; test -p pipe",
    );
    assert_eq!(sandbox.read("target.npy"), npy::encode(&[1, 4], &SUMS).unwrap());
    assert_eq!(image::open(sandbox.path("piped.png")).unwrap().into_bytes(), [0, 96, 255, 8]);
    let bench = ["conv", "bench", "--size=8x8", "--backend=cpu"];
    assert_fails_with(&mut sandbox.abc(&bench), &["did not write abc-conv.svg"]);
    run_successfully(sandbox.abc(&bench).args(["-o", "abc-conv.svg"]));
    run_successfully(&mut sandbox.abc(&bench));
}

/// A sandbox with a pseudo-random `in.png`, and the CPU back end's result for it.
fn create_random_image_sandbox() -> (Sandbox, Array) {
    let sandbox = create_filter_sandbox();
    GrayImage::from_fn(150, 40, |x, y| Luma([((x * 7919 + y * y * 31) % 256) as u8]))
        .save(sandbox.path("in.png"))
        .unwrap();
    sandbox.write("f.txt", "1 -2 3\n4 0 6\n7 8 -9");
    assert_eq!(
        read_json(sandbox.abc(&build_arguments("in.png", "cpu.npy")).arg("--json"))["backend"],
        "cpu"
    );
    let sums = npy::read(&sandbox.path("cpu.npy")).unwrap();
    (sandbox, sums)
}

#[test]
fn all_back_ends_and_instruction_sets_agree() {
    let (sandbox, sums) = create_random_image_sandbox();
    for backend in ["opencl", "cuda"] {
        let mut command = sandbox.abc_with_emulated_cuda(&build_arguments("in.png", "out.npy"));
        assert_eq!(read_json(command.args(["--json", "--backend", backend]))["backend"], backend);
        assert_eq!(npy::read(&sandbox.path("out.npy")).unwrap(), sums);
    }
    assert!(!sandbox.path(".cache/abc").exists(), "abc must not tune without --budget");
    for cpu_model in ["Haswell", "Nehalem"] {
        run_successfully(
            sandbox
                .command("qemu-x86_64")
                .args(["-cpu", cpu_model, ABC])
                .args(build_arguments("in.png", "out.npy")),
        );
        assert_eq!(npy::read(&sandbox.path("out.npy")).unwrap(), sums);
    }
}

#[test]
fn tuned_settings_are_cached_and_used() {
    let (sandbox, sums) = create_random_image_sandbox();
    // The search always evaluates and validates one batch, however small the budget.
    run_successfully(
        sandbox
            .abc(&build_arguments("in.png", "out.npy"))
            .args(["--backend=opencl", "--budget=1ms"]),
    );
    assert_eq!(npy::read(&sandbox.path("out.npy")).unwrap(), sums);
    let create_cuda_command =
        || sandbox.abc_with_emulated_cuda(&build_arguments("in.png", "out.npy"));
    run_successfully(create_cuda_command().args(["--backend", "cuda", "--budget", "0s"]));
    assert_eq!(sandbox.run_shell("grep -c ^LANES .cache/abc/conv/150x40x1-*"), "2\n");
    sandbox.run_shell("sed -i 's/^BLOCK_X.*/BLOCK_X = 13/' .cache/abc/conv/*");
    run_successfully(create_cuda_command().args(["--backend", "cuda"]));
    assert_eq!(sandbox.read("last-block"), b"13x8");
    sandbox.run_shell("for file in .cache/abc/conv/*; do echo damaged >$file; done");
    run_successfully(create_cuda_command().args(["--backend", "cuda"]));
    assert_eq!(npy::read(&sandbox.path("out.npy")).unwrap(), sums);
}

#[test]
fn the_benchmark_charts_each_optimization() {
    let sandbox = Sandbox::new();
    let report = read_json(&mut sandbox.abc(&[
        "conv",
        "bench",
        "--size",
        "200x100",
        "--budget",
        "0s",
        "--backend",
        "opencl",
        "--json",
    ]));
    let steps = report["devices"][0]["steps"].as_array().unwrap();
    assert_eq!(steps.len() + report["devices"][0]["unused"].as_array().unwrap().len(), 12);
    let chart = String::from_utf8(sandbox.read("abc-conv.svg")).unwrap();
    for label in ["naive", "+ trimmed filter", "transfers", "\ncpu\n", "\nopencl\n"] {
        assert!(chart.contains(label), "{label}");
    }
}
