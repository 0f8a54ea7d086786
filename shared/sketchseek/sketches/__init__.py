"""Reading sketch files (images, SVG and strokes) and normalizing them to centerlines."""
