"""Calls in, a plan of tasks out. Pure: plans can be made and checked with no MPI and no device."""
