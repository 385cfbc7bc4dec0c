"""A machine with round figures."""

SIZES = (1 << 14, 1 << 20, 1 << 30)


def probe(name="a", speed=1.0, cores=2, link=None):
    """A core does 10 GFLOP/s, and 100 GB/s in its caches. Memory gives one core 10 GB/s, and all of them 15."""

    def messages(bandwidth):
        return [{"bytes": size, "seconds": max(1e-6, size / bandwidth)} for size in (8, 1 << 24)]

    bandwidth = [
        {"threads": n, "bytes": size, "stride": stride, "gb_per_second": speed * rate / stride}
        for n in (1, cores)
        for size, rate in zip(SIZES, (100 * n, 100 * n, min(10 * n, 15)), strict=True)
        for stride in (1, 8)
    ]
    flops = [
        {"threads": n, "dtype": dtype, "peak_gflops": 10 * n * speed, "blas_gflops": 8 * n * speed}
        for n in (1, cores)
        for dtype in ("float32", "float64")
    ]
    return {
        "version": 1,
        "layout": {"threads": cores},
        "machine": {"host": name, "processor": "round", "vector_bits": 256, "cache_bytes": [1 << 19, 1 << 22]},
        "bandwidth": bandwidth,
        "random_access": [{"bytes": 1 << 30, "latency_ns": 100, "giga_updates_per_second": 0.1 * speed}],
        "flops": flops,
        "network": {"within_node": None if link else messages(1e10), "between_nodes": link and messages(link)},
        "gpu": None,
    }
