"""Calls to other libraries, and the separate environments that some of those libraries need.

The separate environments import this package on Python 3.14 and without fastboot. It therefore
imports neither fastboot nor `benchmarks.cases`, and does not use ``lazy import``.
"""
