"""Segmentation of sketches into named parts, and training of the part model."""
