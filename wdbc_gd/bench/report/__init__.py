"""Results as tables, charts, Markdown and an HTML page."""
