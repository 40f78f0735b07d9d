"""The operator's process: leader election, probes, kopf and the control loop."""
