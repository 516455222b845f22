## Included at the top of a body whose tasks are the tiles of a stack of matrices. It declares
## `matrix`, the number of the task's matrix, and the four bounds that are drawn below.
##
## Scalars
##   rows, columns             the size of a matrix
##   tile_rows, tile_columns   the size of a tile; those at the edges may be smaller
##
##                         first_column
##                +--------+--------+-----+
##                | task 0 | task 1 |  2  |
##     first_row  +--------+--------+-----+
##                | task 3 | task 4 |  5  |
##     end_row    +--------+--------+-----+
##                       <column_count>
const int tiles_across = (columns - 1) / tile_columns + 1, tiles_down = (rows - 1) / tile_rows + 1;
const int first_column = task % tiles_across * tile_columns;
const int first_row = task / tiles_across % tiles_down * tile_rows;
const int matrix = task / tiles_across / tiles_down;
const int column_count =
    columns - first_column < tile_columns ? columns - first_column : tile_columns;
const int end_row = rows - first_row < tile_rows ? rows : first_row + tile_rows;
