"""What is measured: the data, and each case's contestants. `suites` lists them all."""
