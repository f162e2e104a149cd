"""All the cells, by name."""

from benchmarks.coverage import buckets, cells, regression, reports, tables

CELLS = {
    cell.name: cell
    for module in (cells, tables, reports, regression, buckets)
    for generate_cells in module.CELL_GENERATORS
    for cell in generate_cells()
}
