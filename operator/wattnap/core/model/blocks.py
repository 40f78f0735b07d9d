"""The annotation by which a pod names the blocks of data that it reads."""

BLOCKS = "wattnap.io/blocks"
INDEX = "{index}"
"""In the annotation's value, this stands for the pod's index in an Indexed Job."""
