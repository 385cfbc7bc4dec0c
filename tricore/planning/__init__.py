"""Plan a recorded run's work again, on paper, for any number of ranks and any size."""
