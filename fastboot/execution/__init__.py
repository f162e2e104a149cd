"""Execution of tasks over tiles (ranges of resample ids): threads, joblib, progress, memory."""
