from .solver import NotConverged, Solution, laplace

__all__ = ["NotConverged", "Solution", "laplace"]
