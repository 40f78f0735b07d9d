"""Works out what Wattnap would save on a cluster where it is not installed. It only reads."""
