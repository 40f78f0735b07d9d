"""Keeps a cluster with sleeping nodes healthy: rollouts, dead nodes and the brake."""
