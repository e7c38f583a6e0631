//! Winograd's F(2×2, 3×3): a 3×3 convolution with 16 multiplications per 2×2 outputs instead of 36.
//!
//! With the filter g and a 4×4 input patch d, the outputs are Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, and the sum
//! over the input channels can be taken inside the brackets. All coefficients are 0, ±1 or ±½.
//!
//! The transforms mix neighboring pixels. So a pixel's rounding error reaches an output even where
//! its weight is zero, and an infinity becomes a NaN. A filter that masks pixels with zeros is
//! therefore not rewritten, and a run-time guard sends extreme inputs to the direct kernel.

use super::buffers::{BufferId, BufferTable, Storage};
use super::kernel::{Instruction, Kernel, Operand, ScalarExpr, Term};
use crate::ir::{MathOp, ScalarOp, StridedAccess};
use crate::{DType, Scalar, Tensor, TensorType};

/// Bᵀ, the input transform.
const INPUT_TRANSFORM: [[f64; 4]; 4] =
    [[1., 0., -1., 0.], [0., 1., 1., 0.], [0., -1., 1., 0.], [0., 1., 0., -1.]];
/// G, the filter transform.
const FILTER_TRANSFORM: [[f64; 3]; 4] =
    [[1., 0., 0.], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0., 0., 1.]];
/// Aᵀ, the output transform.
const OUTPUT_TRANSFORM: [[f64; 4]; 2] = [[1., 1., 1., 0.], [0., 1., -1., -1.]];
/// With fewer channels or patches, the transforms and the larger filter cost more than they save.
const MIN_CHANNEL_COUNT: usize = 64;
const MIN_PATCH_COUNT: usize = 16;

/// The largest input magnitude for which the run-time guard selects the Winograd kernels.
const MAX_INPUT_MAGNITUDE: f64 = 65536.0;
/// With weights below this and inputs up to `MAX_INPUT_MAGNITUDE`, no intermediate value overflows.
const MAX_WEIGHT_MAGNITUDE: f64 = 1e20;

/// M ⊗ M, which applies `matrix` along both axes of a flattened patch.
fn compute_kronecker_square<const N: usize>(matrix: &[[f64; N]]) -> Vec<Vec<f64>> {
    let multiply_rows = |(a, b): (&[f64; N], &[f64; N])| {
        a.iter().flat_map(|a| b.iter().map(move |b| a * b)).collect()
    };
    matrix.iter().flat_map(|a| matrix.iter().map(move |b| (a, b))).map(multiply_rows).collect()
}

fn create_float32_type(shape: &[usize]) -> TensorType {
    TensorType { dtype: DType::Float32, shape: shape.to_vec() }
}

/// Adds terms for the product of two loads, and returns the expression that sums it.
fn add_contraction(kernel: &mut Kernel, operands: [Operand; 2]) -> ScalarExpr {
    let first = kernel.terms.len();
    let product = ScalarExpr::Apply(ScalarOp::Multiply, vec![first, first + 1]);
    let exprs =
        operands.map(|operand| ScalarExpr::Load(operand, None)).into_iter().chain([product]);
    kernel.terms.extend(exprs.map(|expr| Term {
        expr,
        dtype: DType::Float32,
        is_in_reduction: true,
    }));
    ScalarExpr::Reduce(ScalarOp::Add, first + 2)
}

/// Matches a kernel whose parallel loops are (batch…, height, width, output channels) and whose
/// reduction loops are (3 rows, 3 columns × input channels). Returns the image load, and the
/// filter's access and values.
fn match_convolution<'a>(
    kernel: &'a Kernel,
    buffers: &'a BufferTable,
) -> Option<(&'a Operand, &'a StridedAccess, &'a Tensor)> {
    let (rank, reduction_terms): (_, Vec<&Term>) =
        (kernel.parallel_rank, kernel.terms.iter().filter(|term| term.is_in_reduction).collect());
    let [
        Term { expr: ScalarExpr::Load(image, None), .. },
        Term { expr: ScalarExpr::Load(filter, None), .. },
        product,
    ] = reduction_terms[..]
    else {
        return None;
    };
    let (&[height, width, output_channels, 3, window_row_length], batch_rank) =
        (kernel.extents.get(rank.checked_sub(3)?..)?, rank - 3)
    else {
        return None;
    };
    let is_sum =
        matches!(kernel.terms[kernel.find_reduction()?].expr, ScalarExpr::Reduce(ScalarOp::Add, _));
    let is_product = matches!(product.expr, ScalarExpr::Apply(ScalarOp::Multiply, _))
        && product.dtype == DType::Float32;
    let row_stride = image.access.strides[batch_rank];
    let has_unit_stride = window_row_length % 3 == 0
        && image.access.strides[batch_rank..]
            == [row_stride, window_row_length as i64 / 3, 0, row_stride, 1];
    let is_filter_invariant =
        filter.access.strides[..batch_rank + 2].iter().all(|&stride| stride == 0);
    let is_profitable = output_channels.min(window_row_length / 3) >= MIN_CHANNEL_COUNT
        && height * width >= 4 * MIN_PATCH_COUNT;
    let is_match = is_sum
        && is_product
        && has_unit_stride
        && is_filter_invariant
        && is_profitable
        && height % 2 == 0
        && width % 2 == 0;
    Some((image, &filter.access, buffers.get_constant(filter.buffer).filter(|_| is_match)?))
}

/// The filter in the layout [input channel, output channel, row, column].
fn collect_taps(
    filter: &Tensor,
    access: &StridedAccess,
    input_channels: usize,
    output_channels: usize,
) -> Vec<f64> {
    let &[.., output_stride, row_stride, channel_stride] = &access.strides[..] else {
        unreachable!("a matched convolution has at least five loops")
    };
    let taps = StridedAccess {
        offset: access.offset,
        strides: vec![
            channel_stride,
            output_stride,
            row_stride,
            channel_stride * input_channels as i64,
        ],
    };
    taps.iter_offsets(&[input_channels, output_channels, 3, 3])
        .map(|offset| filter.value_at(offset).to_f64())
        .collect()
}

/// Whether the nine weights are in range, and either all zero or all nonzero.
fn are_taps_suitable(taps: &[f64]) -> bool {
    taps.iter().all(|&tap| tap.abs() < MAX_WEIGHT_MAGNITUDE && (tap == 0.0) == (taps[0] == 0.0))
}

/// G g Gᵀ for each pair of channels, in the layout [16, input channel, output channel].
fn transform_filter(values: &[f64], input_channels: usize, output_channels: usize) -> Tensor {
    let coefficients = compute_kronecker_square(&FILTER_TRANSFORM);
    let compute_dot_product = |coefficients: &[f64], taps: &[f64]| {
        Scalar::Float(
            taps.iter().zip(coefficients).map(|(tap, coefficient)| tap * coefficient).sum(),
        )
    };
    Tensor::from_values(
        create_float32_type(&[16, input_channels, output_channels]),
        coefficients.iter().flat_map(|coefficients| {
            values.chunks(9).map(|taps| compute_dot_product(coefficients, taps))
        }),
    )
}

pub fn rewrite_convolutions(
    instructions: Vec<Instruction>,
    buffers: &mut BufferTable,
) -> Vec<Instruction> {
    let rewrite_instruction = |instruction: Instruction| {
        let replacement = match &instruction {
            Instruction::Call(kernel) => rewrite_convolution(kernel, buffers),
            _ => None,
        };
        replacement.unwrap_or_else(|| vec![instruction])
    };
    instructions.into_iter().flat_map(rewrite_instruction).collect()
}

/// If `kernel` is a suitable convolution, returns `if guard { Winograd kernels } else { kernel }`.
fn rewrite_convolution(kernel: &Kernel, buffers: &mut BufferTable) -> Option<Vec<Instruction>> {
    let (image, access, filter) = match_convolution(kernel, buffers)?;
    let (image, &[output_channels, _, window_row_length]) =
        (image.clone(), kernel.extents.last_chunk()?);
    let taps = collect_taps(filter, access, window_row_length / 3, output_channels);
    if !taps.chunks(9).all(are_taps_suitable) {
        return None;
    }
    let guard = create_guard(kernel, image.clone(), buffers)?;
    let branch = Instruction::If(guard.result.buffer);
    let to_call = |kernel: Kernel| Instruction::Call(kernel.into());
    let [input_transform, multiplication, output_transform] =
        create_kernels(kernel, image, &taps, buffers)?.map(to_call);
    Some(vec![
        to_call(guard),
        branch,
        input_transform,
        multiplication,
        output_transform,
        Instruction::Else,
        to_call(kernel.clone()),
        Instruction::End,
    ])
}

/// A kernel that computes `max |image| <= MAX_INPUT_MAGNITUDE`. A NaN makes that false.
fn create_guard(kernel: &Kernel, mut image: Operand, buffers: &mut BufferTable) -> Option<Kernel> {
    let (batch_extents, &[height, width, _, _, window_row_length]) =
        kernel.extents.split_last_chunk()?;
    let extents = [&[1], batch_extents, &[height + 2, width + 2, window_row_length / 3]].concat();
    image.access.strides = [&[0], &image.access.strides[..batch_extents.len() + 2], &[1]].concat();
    let condition =
        buffers.add(TensorType { dtype: DType::Bool, shape: Vec::new() }, Storage::Scratch);
    let result =
        Operand::new(condition, StridedAccess { offset: 0, strides: vec![0; extents.len()] });
    let terms = [
        (ScalarExpr::Load(image, None), DType::Float32, true),
        (ScalarExpr::Apply(ScalarOp::Math(MathOp::Absf), vec![0]), DType::Float32, true),
        (ScalarExpr::Reduce(ScalarOp::Maximum, 1), DType::Float32, false),
        (ScalarExpr::Literal(Scalar::Float(MAX_INPUT_MAGNITUDE)), DType::Float32, false),
        (ScalarExpr::Apply(ScalarOp::LessEqual, vec![2, 3]), DType::Bool, false),
    ];
    let terms = terms.map(|(expr, dtype, is_in_reduction)| Term { expr, dtype, is_in_reduction });
    let mut guard = Kernel {
        parallel_rank: 1,
        root: terms.len() - 1,
        terms: terms.into(),
        ..Kernel::new(kernel.name.clone(), &extents, result)
    };
    guard.canonicalize();
    Some(guard)
}

/// Three kernels: the input transform, a batch of 16 matrix multiplications, and the output
/// transform with the original kernel's epilogue.
fn create_kernels(
    kernel: &Kernel,
    image: Operand,
    taps: &[f64],
    buffers: &mut BufferTable,
) -> Option<[Kernel; 3]> {
    let (batch_extents, &[height, width, output_channels, _, window_row_length]) =
        kernel.extents.split_last_chunk()?;
    let input_channels = window_row_length / 3;
    let grid = [batch_extents, &[height / 2, width / 2]].concat();
    let patch_count = grid.iter().product();
    let [transformed_filter, input_matrix, output_matrix] = [
        transform_filter(taps, input_channels, output_channels),
        create_transform_matrix(&INPUT_TRANSFORM),
        create_transform_matrix(&OUTPUT_TRANSFORM),
    ]
    .map(|tensor| buffers.add(tensor.ty().clone(), Storage::Constant(tensor)));
    let [transformed_input, products] = [input_channels, output_channels].map(|channels| {
        buffers.add(create_float32_type(&[16, patch_count, channels]), Storage::Scratch)
    });
    let builder = WinogradBuilder {
        kernel,
        grid,
        patch_count,
        input_channels,
        output_channels,
        transformed_input,
        products,
    };
    let mut kernels = [
        builder.create_input_transform(image, input_matrix),
        builder.create_multiplication(transformed_filter),
        builder.create_output_transform(output_matrix)?,
    ];
    kernels.iter_mut().for_each(Kernel::canonicalize);
    Some(kernels)
}

fn create_transform_matrix(transform: &[[f64; 4]]) -> Tensor {
    let rows = compute_kronecker_square(transform);
    Tensor::from_values(
        create_float32_type(&[rows.len(), 16]),
        rows.concat().into_iter().map(Scalar::Float),
    )
}

/// Every kernel's outer loops are those of `grid`. The *inner* loops are all that follow them.
struct WinogradBuilder<'a> {
    /// The direct convolution.
    kernel: &'a Kernel,
    /// The extents of the batch loops, and the number of patches along the height and the width.
    grid: Vec<usize>,
    patch_count: usize,
    input_channels: usize,
    output_channels: usize,
    /// Bᵀ d B, in the layout [16, patch, input channel].
    transformed_input: BufferId,
    /// The results of the 16 matrix multiplications, in the layout [16, patch, output channel].
    products: BufferId,
}

impl WinogradBuilder<'_> {
    /// Inner loops: the 16 coefficients and the input channels, reduced over the 4×4 patch.
    fn create_input_transform(&self, mut image: Operand, matrix: BufferId) -> Kernel {
        let channels = self.input_channels;
        self.tile_into_patches(&mut image.access, |[row, column, _]| [0, 1, row, column]);
        let result = self.create_operand(
            self.transformed_input,
            channels,
            &[self.patch_count * channels, 1, 0, 0],
        );
        let factors = [self.create_operand(matrix, 0, &[16, 0, 4, 1]), image];
        self.create_contraction(&[16, channels], &[4, 4], result, factors)
    }

    /// Inner loops: the 16 coefficients and the output channels, reduced over the input channels.
    fn create_multiplication(&self, filter: BufferId) -> Kernel {
        let WinogradBuilder { patch_count, input_channels, output_channels, .. } = *self;
        let result = self.create_operand(
            self.products,
            output_channels,
            &[patch_count * output_channels, 1, 0],
        );
        let factors = [
            self.create_operand(
                self.transformed_input,
                input_channels,
                &[patch_count * input_channels, 0, 1],
            ),
            self.create_operand(filter, 0, &[input_channels * output_channels, 1, output_channels]),
        ];
        let mut kernel =
            self.create_contraction(&[16, output_channels], &[input_channels], result, factors);
        // Moves the loop over the 16 coefficients outermost, so that each is one matrix multiplication.
        let rotated_dims = ..=self.grid.len();
        kernel.extents[rotated_dims].rotate_right(1);
        kernel
            .operands_mut()
            .for_each(|operand| operand.access.strides[rotated_dims].rotate_right(1));
        kernel
    }

    /// Inner loops: the 2×2 outputs and the output channels, reduced over the 16 coefficients.
    fn create_output_transform(&self, matrix: BufferId) -> Option<Kernel> {
        let channels = self.output_channels;
        let mut kernel = Kernel {
            extents: [&self.grid[..], &[2, 2, channels, 16]].concat(),
            parallel_rank: self.grid.len() + 3,
            ..self.kernel.clone()
        };
        for operand in kernel.operands_mut() {
            self.tile_into_patches(&mut operand.access, |[row, column, channel]| {
                [row, column, channel, 0]
            });
        }
        let factors = [
            self.create_operand(matrix, 0, &[32, 16, 0, 1]),
            self.create_operand(self.products, channels, &[0, 0, 1, self.patch_count * channels]),
        ];
        let reduction = add_contraction(&mut kernel, factors);
        kernel.terms[self.kernel.find_reduction()?].expr = reduction;
        Some(kernel)
    }

    /// An operand that advances by `patch_stride` from each patch of the grid to the next.
    fn create_operand(
        &self,
        buffer: BufferId,
        patch_stride: usize,
        inner_strides: &[usize],
    ) -> Operand {
        let mut access = StridedAccess::contiguous(&self.grid);
        access.strides.iter_mut().for_each(|stride| *stride *= patch_stride as i64);
        access.strides.extend(inner_strides.iter().map(|&stride| stride as i64));
        Operand::new(buffer, access)
    }

    /// Converts an access of the direct convolution to the grid. `get_inner_strides` gets its strides
    /// along the rows, the columns and the output channels.
    fn tile_into_patches(
        &self,
        access: &mut StridedAccess,
        get_inner_strides: fn([i64; 3]) -> [i64; 4],
    ) {
        let batch_rank = self.grid.len() - 2;
        let strides @ [row_stride, column_stride, _] =
            [0, 1, 2].map(|dim| access.strides[batch_rank + dim]);
        access.strides.truncate(batch_rank);
        access.strides.extend([2 * row_stride, 2 * column_stride]);
        access.strides.extend(get_inner_strides(strides));
    }

    fn create_contraction(
        &self,
        parallel_extents: &[usize],
        reduction_extents: &[usize],
        result: Operand,
        factors: [Operand; 2],
    ) -> Kernel {
        let mut kernel =
            Kernel::new(self.kernel.name.clone(), &[&self.grid, parallel_extents].concat(), result);
        kernel.extents.extend(reduction_extents);
        let expr = add_contraction(&mut kernel, factors);
        kernel.root = kernel.terms.len();
        kernel.terms.push(Term { expr, dtype: DType::Float32, is_in_reduction: false });
        kernel
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn multiply(matrix: &[Vec<f64>], vector: &[f64]) -> Vec<f64> {
        matrix.iter().map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum()).collect()
    }

    #[test]
    fn transforms_compute_the_direct_convolution() {
        let patch: Vec<f64> = (0..16).map(|index| f64::from(index * index % 11)).collect();
        let filter: Vec<f64> = (0..9).map(|index| f64::from(index * 5 % 7 - 3)).collect();
        let transformed_patch = multiply(&compute_kronecker_square(&INPUT_TRANSFORM), &patch);
        let transformed_filter = transform_filter(&filter, 1, 1);
        let products: Vec<f64> = transformed_patch
            .iter()
            .zip(transformed_filter.values())
            .map(|(a, b)| a * b.to_f64())
            .collect();
        let convolve = |corner: usize| {
            (0..9).map(|tap| filter[tap] * patch[corner + tap / 3 * 4 + tap % 3]).sum::<f64>()
        };
        assert_eq!(
            multiply(&compute_kronecker_square(&OUTPUT_TRANSFORM), &products),
            [0, 1, 4, 5].map(convolve)
        );
    }
}
