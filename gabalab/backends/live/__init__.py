"""The engine on Brian2's own arrays, so that Python sees the live state: for the device, and for a `NetworkOperation`.

A `session` runs the kernel in chunks of steps, and fills the `monitors` from them. `reuse` decides whether it can run
again with no new preparation, and `queues` hands its spikes in flight to Brian2. `simulator` runs trials on one.
"""
