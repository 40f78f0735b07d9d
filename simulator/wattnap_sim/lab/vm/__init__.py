"""The lab's virtual machines: QEMU guests with a real kernel, systemd, containerd and kubelet.

`guest` builds the disk that they share, `seed` what sets one apart, and `machine` switches one.
"""
