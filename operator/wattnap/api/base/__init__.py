"""The base of every resource model, and the field types that several resources share."""
