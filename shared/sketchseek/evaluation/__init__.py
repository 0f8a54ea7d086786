"""Retrieval evaluation: benchmark data sets, protocols, measures and reports."""
