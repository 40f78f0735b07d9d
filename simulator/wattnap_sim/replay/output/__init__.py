"""Shows the result of a replay, in a terminal or as an HTML page.

The page's markup is in `wattnap_sim/templates/`.
"""
