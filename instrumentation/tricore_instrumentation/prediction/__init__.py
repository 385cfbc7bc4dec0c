"""Predict a recorded run's time on another machine, at another size, or on other ranks. All of it is modelled."""
