"""Generates the CRDs and the reference of their fields from the models."""
