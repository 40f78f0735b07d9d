"""The simulated machines with their BMCs, outlets and SSH servers. They do not know Kubernetes."""
