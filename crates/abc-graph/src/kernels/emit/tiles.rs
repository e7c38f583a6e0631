//! Emits the loop over a thread's tiles, and the body for one tile.

use super::emitter::{KernelEmitter, TilePosition};

impl KernelEmitter<'_> {
    /// Opens one loop over the linearized tiles, and computes each parallel dim's index from it.
    pub fn open_tile_loop(&mut self) {
        let (kernel, sharing_dims) = (self.kernel, self.find_panel_sharing_dims());
        let tiles_per_panel = self.count_tiles(sharing_dims.clone());
        let [zero, one] = [0, 1].map(|value| self.writer.emit_index_constant(value));
        let next_thread = self.writer.emit_index_op("addi", "%thread", &one);
        let [begin, end] = ["%thread", &next_thread].map(|thread| self.emit_first_tile(thread));

        let writer = &mut self.writer;
        let mut linear_index = writer.create_name();
        writer.open_region(format!("scf.for {linear_index} = {begin} to {end} step {one}"));
        // With `by_panels`, the lane dim moves outside the dims that share a panel.
        let mut loop_order: Vec<usize> = (0..kernel.parallel_rank).collect();
        loop_order[sharing_dims.start..].rotate_right(self.schedule.by_panels.into());
        self.panel_index = zero;
        self.index_in_panel =
            writer.emit_index_op_imm("remui", &linear_index, tiles_per_panel as i64);
        for dim in loop_order.into_iter().rev() {
            let tile_count = self.tiling.count_tiles(kernel, dim) as i64;
            let tile_size = self.tiling.get_tile_size(dim);
            let tile_index = writer.emit_index_op_imm("remui", &linear_index, tile_count);
            linear_index = writer.emit_index_op_imm("divui", &linear_index, tile_count);
            let start = writer.emit_index_op_imm("muli", &tile_index, tile_size as i64);
            let last_start = (kernel.extents[dim] - tile_size) as i64;
            self.loop_indices[dim] = Some(writer.emit_index_op_imm("minui", &start, last_start));
            if dim == self.tiling.dims.lane_dim {
                self.panel_index = tile_index;
            }
        }
    }

    /// The start of `thread`'s range of tiles. In a single-threaded kernel, thread 0 has all tiles.
    fn emit_first_tile(&mut self, thread: &str) -> String {
        let tile_count = self.count_tiles(0..self.kernel.parallel_rank) as i64;
        let (op, operand) = if self.schedule.threads {
            ("divui", "%threads".to_owned())
        } else {
            ("minui", self.writer.emit_index_constant(tile_count))
        };
        let product = self.writer.emit_index_op_imm("muli", thread, tile_count);
        self.writer.emit_index_op(op, &product, &operand)
    }

    pub fn emit_tile(&mut self) {
        let reduced_values = self.kernel.find_reduction().map(|term| self.emit_reduction(term));
        let positions = if self.tiling.dims.vectorizes_reduction(self.kernel) {
            // Each row was reduced to one element.
            (0..self.tiling.row_count)
                .map(|row| TilePosition { row, lane: 0, unroll_offset: 0, width: 1 })
                .collect()
        } else {
            self.list_tile_positions()
        };
        for (index, position) in positions.into_iter().enumerate() {
            let reduced_value = reduced_values.as_ref().map(|values| &values[index]);
            let values = self.emit_terms(false, position, reduced_value);
            self.emit_store(position, &values);
        }
    }
}
