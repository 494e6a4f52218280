"""The regression gate: verdicts on two saved runs, or on two installations timed in turns."""
