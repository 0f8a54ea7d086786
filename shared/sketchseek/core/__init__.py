"""Errors, settings, limits, result types and small utilities. This package imports no other."""
