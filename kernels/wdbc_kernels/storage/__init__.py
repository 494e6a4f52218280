"""How a matrix is stored, and how arrays become that."""
