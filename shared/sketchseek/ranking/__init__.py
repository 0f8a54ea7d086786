"""Array algorithms that score models: distances, affinity graphs, diffusion, and the hybrid and CDMR rankers."""
