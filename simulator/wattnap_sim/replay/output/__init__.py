"""Shows the result of a replay, in a terminal or as an HTML page."""
