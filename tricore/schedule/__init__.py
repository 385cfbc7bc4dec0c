"""Turn calls into a plan of tasks. Plans are plain data, so they can be made and checked with no MPI or device."""
