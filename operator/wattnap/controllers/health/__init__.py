"""Keeps a cluster with sleeping nodes healthy: rollouts, dead nodes and the brake.

Code that makes up for Kubernetes taking a sleeping node for a broken one belongs here.
"""
