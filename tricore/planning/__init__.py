"""Plan a recorded run's work again, without running it, for another size or number of ranks."""
