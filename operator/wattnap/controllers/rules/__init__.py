"""Reports which rules are in force, and calls their webhooks."""
