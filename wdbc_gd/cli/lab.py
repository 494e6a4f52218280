def lab() -> None:
    """Run the lab."""
