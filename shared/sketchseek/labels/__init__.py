"""Import of model labels from label files and directory names."""
