"""The one encoder: from the columns of a frame or a file to the matrix that a model sees."""
