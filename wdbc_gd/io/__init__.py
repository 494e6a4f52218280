"""Files in and out. `formats/` reads a file into the cells that `tables/` gives a meaning."""
