"""The objective on the few columns of a working set, which are copied out."""
