"""A table: where it lies in a file, what its cells mean, and the matrix that they give."""
