"""The MPI layer: communicators, starting ranks, and ending a job that has failed."""
