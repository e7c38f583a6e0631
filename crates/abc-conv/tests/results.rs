//! Compares every back end with a direct evaluation of the definition.

mod support;

use std::cell::RefCell;

use abc_conv::{
    Backend, ConvolutionProblem, Convolver, Filter, Image, KernelSettings, OutputSample, Sample,
};
use abc_device::{Api, DeviceInfo, nvrtc};
use support::*;

fn verify_backend<I: Sample, O: OutputSample>(case: &Case, backend: Backend) {
    let mut convolver = Convolver::new(Some(backend));
    convolver.cache_directory = None;
    case.verify::<I, O>(|image, output| {
        assert_eq!(convolver.convolve(image, &case.filter(), output).unwrap(), backend)
    });
}

#[test]
fn cpu_matches_the_reference() {
    check_property(150, generate_cases(30, 150), |case| {
        verify_backend::<u8, f32>(&case, Backend::Cpu);
        verify_backend::<u8, u8>(&case, Backend::Cpu);
        verify_backend::<u16, f32>(&case, Backend::Cpu);
        verify_backend::<u16, u16>(&case, Backend::Cpu);
    });
}

/// These images are large enough to be split between threads.
#[test]
fn multithreaded_cpu_matches_the_reference() {
    let dense = (0..49).map(|index| (index % 5 + 1) as f32).collect();
    verify_backend::<u8, f32>(
        &Case { size: (301, 199, 3), rows: 7, columns: 7, weights: dense },
        Backend::Cpu,
    );
    let separable = vec![1.0; 49];
    verify_backend::<u8, f32>(
        &Case { size: (401, 299, 3), rows: 7, columns: 7, weights: separable },
        Backend::Cpu,
    );
}

#[test]
fn default_settings_match_the_reference_on_opencl() {
    check_property(4, generate_cases(40, 200), |case| {
        verify_backend::<u8, f32>(&case, Backend::OpenCl)
    });
}

#[test]
fn random_settings_match_the_reference_on_opencl() {
    verify_random_kernels(6, &Api::OpenCl.list_devices().unwrap()[0]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn random_settings_match_the_reference_on_nvidia_gpu() {
    verify_random_kernels(200, &Api::Cuda.list_devices().unwrap()[0]);
}

/// On a white image, the sums are as large as the weights allow.
#[test]
fn sums_are_exact_at_the_limits_of_i16_and_f32() {
    let white = [255u8; 9];
    for weight in [128f32, 129.0, -128.0, -129.0, 65793.0] {
        let filter =
            Filter::new(1, 3, vec![weight - weight.signum(), 0.0, weight.signum()]).unwrap();
        for backend in [Backend::Cpu, Backend::OpenCl] {
            let sums: Vec<f32> =
                abc_conv::convolve(Image::new(&white, 3, 3, 1).unwrap(), &filter, Some(backend))
                    .unwrap();
            assert_eq!(sums[4], 255.0 * weight, "{backend}");
        }
    }
}

#[test]
fn an_infinity_propagates_only_through_nonzero_weights() {
    let mut samples = [1f32; 5 * 40];
    samples[2 * 40 + 39] = f32::INFINITY;
    let image = Image::new(&samples, 5, 40, 1).unwrap();
    for filter in ["1 0 1\n1 1 0\n1 1 1", "1 0 1\n0 0 0\n1 0 1"] {
        let [on_cpu, on_opencl] = [Backend::Cpu, Backend::OpenCl].map(|backend| {
            abc_conv::convolve::<f32, f32>(image, &filter.parse().unwrap(), Some(backend)).unwrap()
        });
        assert!(on_cpu[3 * 40].is_finite() && on_cpu[3 * 40 + 38].is_infinite());
        assert_eq!(on_cpu, on_opencl);
    }
}

#[test]
fn a_filter_may_be_larger_than_the_image() {
    let weights = (0..300 * 301)
        .map(|index| (index % 3) as f32 - 1.0 + f32::from(index % 7 == 0) / 2.0)
        .collect();
    let case = Case { size: (37, 41, 1), rows: 300, columns: 301, weights };
    verify_backend::<u8, f32>(&case, Backend::Cpu);
    verify_backend::<u8, f32>(&case, Backend::OpenCl);
}

/// Of the 192 valid combinations of the Boolean settings and the specialisation level, compiles
/// every fourth in a seeded random order.
#[test]
fn variants_compile_under_nvrtc() {
    let gpu = DeviceInfo {
        is_gpu: true,
        local_memory_bytes: 48 << 10,
        ..Api::OpenCl.list_devices().unwrap().remove(0)
    };
    let (filter, samples) = ("0 0 0\n0 1 2\n0 2 4".parse().unwrap(), [0u8; 100]);
    let image = Image::new(&samples, 10, 10, 1).unwrap();
    let (f32_problem, u8_problem) = (
        ConvolutionProblem::<u8, f32>::new(image, &filter),
        ConvolutionProblem::<u8, u8>::new(image, &filter),
    );
    let combinations = RefCell::new(Vec::new());
    check_property(20_000, generate_settings(), |settings| {
        let without_sizes = |settings| KernelSettings {
            block_x: 0,
            block_y: 0,
            thread_rows: 1,
            lanes: 1,
            ..settings
        };
        let mut combinations = combinations.borrow_mut();
        if f32_problem.supports_settings(&settings, &gpu)
            && combinations.iter().all(|&other| without_sizes(other) != without_sizes(settings))
        {
            combinations.push(settings);
        }
    });
    assert_eq!(combinations.borrow().len(), 192);
    for (index, settings) in combinations.borrow().iter().step_by(4).enumerate() {
        let program = match index % 2 {
            0 => f32_problem.build_program(settings),
            _ => u8_problem.build_program(settings),
        };
        // A cubin takes twice as long as PTX, which NVRTC emits for a GPU newer than itself.
        let (capability, marker) = if index % 5 == 0 { (90, "\x7fELF") } else { (999, ".entry") };
        let image = nvrtc::compile(&program, capability).unwrap().image;
        assert!(String::from_utf8_lossy(&image).contains(marker), "{settings:?}");
    }
}
