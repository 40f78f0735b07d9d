"""Software to run in a lab: generated workloads, and stand-ins for other projects' operators."""
