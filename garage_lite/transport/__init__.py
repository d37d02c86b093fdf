"""Calls the methods of an object in another process, on this machine or on a Ray cluster.

A `Server` lives in the other process, and a `Remote` is the caller's handle on it. A `Link`
carries their messages: a `ProcessLink` to a child process, or a `RayLink` to a Ray actor.

    remote = Remote("The model's process", timeout=60)
    remote.start(ProcessLink(ModelServer))
    report = remote.call("work", steps=steps)  # Runs ModelServer.work(steps=steps) there.

Parallel samplers, suites, tree searches and asynchronous model-based training all build on this.
"""
