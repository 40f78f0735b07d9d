"""kind's own workers as the lab's machines: a simulated BMC stops and starts each container."""
