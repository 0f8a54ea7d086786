"""WordNet senses, relatedness measures, and the semantic tree of a library."""
