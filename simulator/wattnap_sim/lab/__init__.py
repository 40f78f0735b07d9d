"""A real control plane on loopback, with fake kubelets and simulated BMCs.

The code that starts, supervises and stops a lab's processes belongs here. Start at `lab.Lab`, which
tests and studies use.
"""
