"""The live page of `wattnap ui`. It only reads. Its markup is in `wattnap/templates/`."""
