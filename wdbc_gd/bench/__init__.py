"""The benchmarks behind `wdbc-gd bench`, `wdbc-gd compare` and the pytest-benchmark suite.

`cases` builds contestants from our code and from `peers`, `measure` times them in turns, `results`
holds the samples, `gate` judges changes in them, and `report` shows them.
"""
