## Included at the top of a body: finds the task's tile, and which `matrix` of the stack it is in.
##   scalars  rows, columns, tile_rows, tile_columns, from workloads/common/task_tiles.py
const int tiles_across = (columns - 1) / tile_columns + 1, tiles_down = (rows - 1) / tile_rows + 1;
const int first_column = task % tiles_across * tile_columns;
const int first_row = task / tiles_across % tiles_down * tile_rows;
const int matrix = task / tiles_across / tiles_down;
const int column_count = columns - first_column < tile_columns ? columns - first_column : tile_columns;
const int end_row = rows - first_row < tile_rows ? rows : first_row + tile_rows;
