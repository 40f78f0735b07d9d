"""The parts that all stages of a decision share: the Stage protocol, the Cycle and the Memory.

State that only one feature uses belongs in that feature's folder, under a Key of its own.
"""
