"""`bench estimate`: how right and how fast `estimate` is, and how soon the page shows a change."""
