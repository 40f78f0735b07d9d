"""The base of every resource model, and the field types that several resources share.

Nothing here belongs to one kind of resource, apart from the helpers in `status` for a device's
stored state.
"""
