"""What the stages of a decision share: the Stage protocol, the Cycle and the Memory."""
