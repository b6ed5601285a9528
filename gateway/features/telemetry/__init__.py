"""Timings and traces of runs."""
