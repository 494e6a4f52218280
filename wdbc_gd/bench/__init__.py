"""The benchmarks behind `wdbc-gd bench`, `wdbc-gd compare` and the pytest-benchmark suite.

`suites` lists the cases, `passes`, `descent` and `fits` build their contestants, `timing` runs
those in turns, and `results` holds what was measured. The rest reads results.
"""
