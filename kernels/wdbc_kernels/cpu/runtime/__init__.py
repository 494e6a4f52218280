"""What every CPU kernel stands on: the compiler and its cache, threads, vectors, pointers."""
