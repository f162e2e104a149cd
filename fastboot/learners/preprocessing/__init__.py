"""Imputers, scalers and encoders, refitted on each resample from its row counts.

Every output column is a function of one fixed variable of the data, such as a column of X or the
indicator of a category. A resample determines only the value that replaces missing values, the
shift and scale, and whether the column is retained.
"""
