"""Energy and power sensors, and the counters of a process.

`sources` and `nvidia` find a node's sensors, `meter` reads them, and `energy` adds up the nodes. For a new kind of
sensor, write a function in `sources` that yields `Sensor`s, and list it in `meter._SOURCES`.
"""
