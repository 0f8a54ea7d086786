"""Handcrafted image descriptors: GALIF, dense SIFT, their bags of features, and outlines."""
