"""Other libraries, each set up to do the same work as ours."""
